//! One rank's part of a tensor.

use std::io::{self, Read};
use std::ops::Range;

use super::{Blob, Piece};
use crate::Result;
use crate::state::{Array, DType, Element, Packed, Storage};

/// Marks an array as one rank's part of a tensor. It reads as the rank's own elements.
pub struct Shard {
    pub local: Array,
    /// None if the file does not say how the parts make up the tensor.
    pub layout: Option<Layout>,
}

/// Where a rank's elements lie in the whole tensor.
pub struct Layout {
    pub element: Element,
    pub shape: Vec<usize>,
    pub pieces: Vec<Piece>,
    /// The rank's number among those that share the tensor, and how many they are.
    pub rank: Option<[usize; 2]>,
}

impl Shard {
    pub fn of(array: &Array) -> Option<&Self> {
        array.storage()
    }

    pub fn unplaced(local: Array) -> Array {
        Self { local, layout: None }.array()
    }

    pub fn placed(mut layout: Layout) -> Array {
        let local = match &layout.pieces[..] {
            [only] => only.array.clone(),
            pieces => {
                let parts = pieces.iter().map(|one| (one.array.clone(), 0..one.array.elements()));
                let count = pieces.iter().map(|one| one.array.elements()).sum();
                concatenate(layout.element.dtype(), &[count], parts.collect())
            }
        };
        layout.pieces.retain(|piece| piece.array.elements() > 0);
        Self { local, layout: Some(layout) }.array()
    }

    fn array(self) -> Array {
        let local = self.local.clone();
        Array::new(local.dtype(), local.shape(), self)
    }
}

impl Storage for Shard {
    fn open(&self) -> Result<Box<dyn Read + '_>> {
        self.local.open()
    }

    fn verify(&self) -> Result<()> {
        self.local.verify()
    }
}

/// An array's type and shape as its file gave them.
pub fn saved_type(array: &Array) -> (Element, &[usize]) {
    match (array.storage::<Packed>().map(|packed| packed.element), array.shape()) {
        (Some(complex @ Element::Complex(_)), [shape @ .., _]) => (complex, shape),
        (element, shape) => (element.unwrap_or(Element::Plain(array.dtype())), shape),
    }
}

/// An array made of a range of the elements of each part, one after the other.
pub fn concatenate(dtype: DType, shape: &[usize], parts: Vec<(Array, Range<usize>)>) -> Array {
    Array::new(dtype, shape, Concatenated(parts))
}

struct Concatenated(Vec<(Array, Range<usize>)>);

impl Storage for Concatenated {
    fn open(&self) -> Result<Box<dyn Read + '_>> {
        let (mut parts, mut reader) = (self.0.iter(), Box::new(io::empty()) as Box<dyn Read>);
        Ok(super::blocks(move |block| {
            loop {
                let read = reader.by_ref().take(1 << 17).read_to_end(block);
                let count =
                    read.map_err(|error| error.downcast().unwrap_or_else(crate::Error::input))?;
                match (count == 0).then(|| parts.next()).flatten() {
                    Some((array, range)) => reader = open_range(array, range)?,
                    None => return Ok(()),
                }
            }
        }))
    }

    fn verify(&self) -> Result<()> {
        self.0.iter().try_for_each(|(array, _)| array.verify())
    }
}

fn open_range<'a>(array: &'a Array, range: &Range<usize>) -> Result<Box<dyn Read + 'a>> {
    let [start, len] =
        [range.start, range.len()].map(|count| (count * array.dtype().size()) as u64);
    if let Some(part) = array.storage::<Blob>().and_then(|blob| blob.part(start, len)) {
        return Ok(Box::new(part.span()?));
    }
    array.verify()?;
    let mut reader = array.open()?;
    let skipped = io::copy(&mut reader.by_ref().take(start), &mut io::sink());
    skipped.map_err(|error| error.downcast().unwrap_or_else(crate::Error::input))?;
    Ok(Box::new(reader.take(len)))
}
