//! A tensor's type, shape and elements, wherever those are: in memory, in a file or on a device.

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use replicheck_kernels::digest;

use super::DType;
use crate::{Error, Result};

/// Bytes read at a time: small enough to stay in cache, and a multiple of every element's size.
const CHUNK: usize = 1 << 17;
const MAX_SPARE_BUFFERS: usize = 8;

/// Where an array's elements come from.
pub trait Storage: Any + Send + Sync {
    /// The elements from the first on, row-major and little-endian. A failure's message names the file.
    fn open(&self) -> Result<Box<dyn Read + '_>>;

    /// Checks the checksums that no read has checked yet.
    fn verify(&self) -> Result<()> {
        Ok(())
    }

    /// The array's digest, where it can be had without reading the elements.
    fn digest(&self) -> Option<Result<u64>> {
        None
    }

    /// The elements, if they can be read from any position and by several threads at once.
    fn seekable(&self) -> Option<&dyn Seekable> {
        None
    }
}

/// Bytes that lie in a file just as a state has them. These reads check no checksum.
pub trait Seekable: Sync {
    /// A reader of this range of the bytes.
    fn range(&self, range: Range<usize>) -> Box<dyn Read + '_>;

    /// Whether the file has a CRC-32 of exactly these bytes that is not verified yet.
    fn wants_crc(&self) -> bool;

    /// Takes the CRC-32 of all the bytes. If it is right, [`Storage::verify`] need not read them.
    fn offer_crc(&self, crc: u32);
}

impl Storage for Vec<u8> {
    fn open(&self) -> Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.as_slice()))
    }
}

/// An immutable tensor. Elements are read on demand, in order, so a file of any size can be
/// compared in little memory. A clone shares everything.
#[derive(Clone)]
pub struct Array(Arc<Inner<dyn Storage>>);

struct Inner<S: ?Sized> {
    dtype: DType,
    shape: Box<[usize]>,
    digest: OnceLock<u64>,
    storage: S,
}

impl Array {
    /// `storage` yields exactly the elements that `shape` needs.
    pub fn new(dtype: DType, shape: &[usize], storage: impl Storage) -> Self {
        Self(Arc::new(Inner { dtype, shape: shape.into(), digest: OnceLock::new(), storage }))
    }

    pub fn from_f32(shape: &[usize], values: &[f32]) -> Self {
        Self::new(DType::F32, shape, bytemuck::cast_slice::<f32, u8>(values).to_vec())
    }

    /// The values, each rounded to `dtype`.
    pub fn from_values(
        dtype: DType,
        shape: &[usize],
        values: impl IntoIterator<Item = f64>,
    ) -> Self {
        let mut bytes = Vec::new();
        values.into_iter().for_each(|value| dtype.encode(value, &mut bytes));
        Self::new(dtype, shape, bytes)
    }

    pub fn scalar(dtype: DType, value: f64) -> Self {
        Self::from_values(dtype, &[], [value])
    }

    pub fn integer(value: i64) -> Self {
        Self::new(DType::I64, &[], value.to_le_bytes().to_vec())
    }

    pub fn text(text: &str) -> Self {
        Self::new(DType::Text, &[text.len()], text.as_bytes().to_vec())
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    pub fn elements(&self) -> usize {
        self.shape().iter().product()
    }

    pub fn byte_len(&self) -> usize {
        self.elements() * self.dtype().size()
    }

    /// Whether the two are clones of one array, and so equal without being read.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The storage, if it is an `S`.
    pub fn storage<S: Storage>(&self) -> Option<&S> {
        (&self.0.storage as &dyn Any).downcast_ref()
    }

    /// A reader of the elements' bytes.
    pub fn open(&self) -> Result<Box<dyn Read + '_>> {
        self.0.storage.open()
    }

    /// Fails if the file's checksum of the elements is wrong. A read of them all does so too.
    pub fn verify(&self) -> Result<()> {
        self.0.storage.verify()
    }

    /// A reader of the elements in pieces. Arrays of one type are cut at the same places.
    pub fn chunks(&self) -> Result<Chunks<'_>> {
        Ok(Chunks::new(self.0.storage.open()?, self.byte_len()))
    }

    pub fn seekable(&self) -> Option<&dyn Seekable> {
        self.0.storage.seekable()
    }

    /// Every element's bytes at once.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.byte_len()];
        self.0.storage.open()?.read_exact(&mut bytes).map_err(unreadable)?;
        Ok(bytes)
    }

    /// Every element's value at once.
    pub fn values(&self) -> Result<Vec<f64>> {
        let (mut chunks, mut values) = (self.chunks()?, Vec::with_capacity(self.elements()));
        while let Some(chunk) = chunks.next_chunk()? {
            self.dtype().decode(chunk, &mut values);
        }
        Ok(values)
    }

    /// Every element, rounded to `f32`.
    pub fn to_f32(&self) -> Result<Vec<f32>> {
        if self.dtype() != DType::F32 {
            return Ok(self.values()?.into_iter().map(|value| value as f32).collect());
        }
        let mut values = vec![0.0; self.elements()];
        self.0
            .storage
            .open()?
            .read_exact(bytemuck::cast_slice_mut(&mut values))
            .map_err(unreadable)?;
        Ok(values)
    }

    /// The array in another type.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        Ok(Self::from_values(dtype, self.shape(), self.values()?))
    }

    /// A digest of the elements alone, in which all NaNs are equal. It is computed once.
    pub fn digest(&self) -> Result<u64> {
        if let Some(&known) = self.0.digest.get() {
            return Ok(known);
        }
        let digest = self.0.storage.digest().unwrap_or_else(|| self.read_digest())?;
        Ok(*self.0.digest.get_or_init(|| digest))
    }

    /// Other types are hashed as `f32` is, in 64-bit words; other floats are widened to fill one.
    fn read_digest(&self) -> Result<u64> {
        let (mut chunks, mut sum, mut position) = (self.chunks()?, 0_u64, 0);
        while let Some(chunk) = chunks.next_chunk()? {
            let mut words = vec![0_u64; chunk.len().div_ceil(8)];
            bytemuck::cast_slice_mut(&mut words)[..chunk.len()].copy_from_slice(chunk);
            if self.dtype() == DType::F32 {
                sum = sum.wrapping_add(digest::of_part(bytemuck::cast_slice(&words), position));
            } else {
                if self.dtype().is_float() {
                    let mut values = Vec::new();
                    self.dtype().decode(chunk, &mut values);
                    words = values
                        .iter()
                        .map(|value| if value.is_nan() { 0x7ff8 << 48 } else { value.to_bits() })
                        .collect();
                }
                sum = (position..)
                    .zip(&words)
                    .fold(sum, |sum, (at, &word)| sum.wrapping_add(digest::term(at, word)));
            }
            position += words.len() as u64;
        }
        Ok(sum)
    }
}

/// An array's elements, a piece at a time.
pub struct Chunks<'a> {
    reader: Box<dyn Read + 'a>,
    /// Bytes that the reader has yet to give.
    left: usize,
    buffer: Vec<u8>,
    /// The part of the buffer that is read and not yet handed out.
    ready: Range<usize>,
}

thread_local! {
    /// A freed buffer of this size goes back to the system, and faulting it in again for each
    /// array costs more than reading the array.
    static SPARE_BUFFERS: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

impl<'a> Chunks<'a> {
    /// The `len` bytes of `reader`.
    pub fn new(reader: Box<dyn Read + 'a>, len: usize) -> Self {
        let buffer = SPARE_BUFFERS.with_borrow_mut(Vec::pop).unwrap_or_default();
        Self { reader, left: len, buffer, ready: 0..0 }
    }

    pub fn next_chunk(&mut self) -> Result<Option<&[u8]>> {
        Ok(Some(self.next_bytes(CHUNK)?).filter(|chunk| !chunk.is_empty()))
    }

    /// The next `count` bytes, or all that are left. `count` is a power of two, no more than a
    /// chunk, and the same in every call.
    pub fn next_bytes(&mut self, count: usize) -> Result<&[u8]> {
        if self.ready.is_empty() {
            let len = self.left.min(CHUNK);
            self.buffer.resize(len.max(self.buffer.len()), 0);
            self.reader.read_exact(&mut self.buffer[..len]).map_err(unreadable)?;
            (self.left, self.ready) = (self.left - len, 0..len);
        }
        let start = self.ready.start;
        self.ready.start = self.ready.end.min(start + count);
        Ok(&self.buffer[start..self.ready.start])
    }
}

impl Drop for Chunks<'_> {
    fn drop(&mut self) {
        SPARE_BUFFERS.with_borrow_mut(|spare| {
            if spare.len() < MAX_SPARE_BUFFERS {
                spare.push(std::mem::take(&mut self.buffer));
            }
        });
    }
}

fn unreadable(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(Error::input)
}

impl fmt::Debug for Array {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{:?}", self.dtype().name(), self.shape())
    }
}
