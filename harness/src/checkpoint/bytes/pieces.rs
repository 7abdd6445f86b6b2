//! An array that was saved in pieces, each on its own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::blocks;
use crate::state::{Array, Element, Storage};
use crate::{Error, Result};

const BLOCK: usize = 1 << 18;
const OVERLAP: &str = "has shards that overlap or lie outside it";

/// The indices that a piece has along each axis, in rising order. Only a strided shard has more than
/// one range on an axis.
pub type Region = Vec<Vec<Range<usize>>>;

#[derive(Clone)]
pub struct Piece {
    pub region: Region,
    pub array: Array,
}

/// The box of this shape that begins at `offsets`.
pub fn region_at(offsets: &[usize], shape: &[usize]) -> Option<Region> {
    let range = |(&start, &length): (&usize, &usize)| Some(start..start.checked_add(length)?);
    let axes = offsets.iter().zip(shape).map(|axis| Some(Vec::from([range(axis)?])));
    axes.collect::<Option<_>>().filter(|_| offsets.len() == shape.len())
}

pub fn shape_of(region: &Region) -> Vec<usize> {
    region.iter().map(|ranges| ranges.iter().map(Range::len).sum()).collect()
}

/// Why some pieces are not an array.
pub enum Flaw {
    /// So many elements are in no piece.
    Missing(u64),
    Other(String),
}

/// The array that `pieces`, none of them empty, tile. Errors in reading it name `file`.
pub fn assemble(
    file: &Path,
    name: &str,
    element: Element,
    shape: &[usize],
    pieces: Vec<Piece>,
) -> std::result::Result<Array, Flaw> {
    let len = element.dtype().bytes_in(&element.held_shape(shape));
    let len = len.ok_or_else(|| Flaw::Other(format!("has the impossible size {shape:?}")))?;
    let covered = pieces.iter().try_fold(0_u64, |covered, Piece { region, array }| {
        let mut axes = region.iter().zip(shape);
        let fits = region.len() == shape.len()
            && axes.all(|(ranges, &whole)| ranges.iter().all(|range| range.end <= whole))
            && array.dtype() == element.dtype()
            && array.shape() == element.held_shape(&shape_of(region));
        covered.checked_add(fits.then(|| array.byte_len())? as u64)
    });
    match covered.and_then(|covered| len.checked_sub(covered)) {
        None => Err(Flaw::Other(OVERLAP.into())),
        Some(0) if pieces.len() == 1 => Ok(pieces[0].array.clone()),
        Some(0) => {
            let (file, name, size) = (file.into(), name.into(), element.size());
            Ok(element.array(shape, Tiled { file, name, size, shape: shape.into(), pieces }))
        }
        Some(bytes) => Err(Flaw::Missing(bytes / element.size() as u64)),
    }
}

struct Tiled {
    file: PathBuf,
    name: String,
    /// Bytes in an element.
    size: usize,
    shape: Vec<usize>,
    pieces: Vec<Piece>,
}

impl Tiled {
    fn reader(&self, index: usize) -> Result<impl Read> {
        Ok(BufReader::with_capacity(1 << 14, self.pieces[index].array.open()?))
    }

    /// Where in the whole array a piece's element number `done` lies, and how many elements from
    /// it on are neighbours there too. None once the piece is used up.
    fn run(&self, index: usize, done: usize) -> Option<(usize, usize)> {
        let Piece { region, array } = &self.pieces[index];
        let (mut rest, mut position, mut stride) = (done, 0, 1);
        let (mut run, mut has_whole_axes) = (1, true);
        for axis in (0..region.len()).rev() {
            let length = array.shape()[axis];
            let indices = from_index(&region[axis], rest % length)?;
            position += indices.start * stride;
            if has_whole_axes {
                run += (indices.len() - 1) * stride;
                has_whole_axes = length == self.shape[axis];
            }
            (rest, stride) = (rest / length, stride * self.shape[axis]);
        }
        (rest == 0).then_some((position, run))
    }

    fn unreadable(&self, error: io::Error) -> Error {
        error.downcast().unwrap_or_else(|error| Error::file(&self.file, error))
    }
}

/// The rest of the range that holds index number `at` of `ranges`.
fn from_index(ranges: &[Range<usize>], mut at: usize) -> Option<Range<usize>> {
    for range in ranges {
        match at.checked_sub(range.len()) {
            Some(later) => at = later,
            None => return Some(range.start + at..range.end),
        }
    }
    None
}

impl Storage for Tiled {
    /// Each piece is read once, in its own order, and the runs are merged by their positions.
    fn open(&self) -> Result<Box<dyn Read + '_>> {
        let next = |index, done| self.run(index, done).map(|run| Reverse((run, index, done)));
        let mut queue: BinaryHeap<_> =
            (0..self.pieces.len()).filter_map(|at| next(at, 0)).collect();
        let mut readers: Vec<_> = self.pieces.iter().map(|_| None).collect();
        let (mut position, size) = (0, self.size);
        Ok(blocks(move |block| {
            while block.len() < BLOCK
                && let Some(Reverse(((start, run), index, done))) = queue.pop()
            {
                if start != position {
                    return Err(Error::file(&self.file, format!("`{}` {OVERLAP}", self.name)));
                }
                let mut reader = readers[index].take().map_or_else(|| self.reader(index), Ok)?;
                let (count, filled) = (run.min(BLOCK / size), block.len());
                block.resize(filled + count * size, 0);
                reader.read_exact(&mut block[filled..]).map_err(|error| self.unreadable(error))?;
                position += count;
                if let Some(later) = next(index, done + count) {
                    queue.push(later);
                    readers[index] = Some(reader);
                }
            }
            Ok(())
        }))
    }

    fn verify(&self) -> Result<()> {
        self.pieces.iter().try_for_each(|piece| piece.array.verify())
    }
}
