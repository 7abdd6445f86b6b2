//! Arrays read side by side, a block of values at a time.

use crate::Result;
use crate::state::{Array, Chunks, DType};

/// Values in a block. It is small, so that a rule that does not match can stop early.
pub(super) const BLOCK: usize = 2048;

/// An array's values, in blocks that have the same length for every type.
pub struct Values<'a> {
    chunks: Chunks<'a>,
    dtype: DType,
    block: Vec<f64>,
}

impl<'a> Values<'a> {
    pub fn of(array: &'a Array) -> Result<Self> {
        let (chunks, dtype) = (array.chunks()?, array.dtype());
        Ok(Self { chunks, dtype, block: Vec::new() })
    }

    /// The next block, which is empty after the last.
    pub fn next_block(&mut self) -> Result<&[f64]> {
        self.block.clear();
        self.dtype.decode(self.chunks.next_bytes(BLOCK * self.dtype.size())?, &mut self.block);
        Ok(&self.block)
    }
}

/// Whether `visit` returns true for all blocks of two arrays of one size. It can stop early.
pub fn all_blocks(
    a: &Array,
    b: &Array,
    mut visit: impl FnMut(&[f64], &[f64]) -> bool,
) -> Result<bool> {
    let (mut a, mut b) = (Values::of(a)?, Values::of(b)?);
    loop {
        match (a.next_block()?, b.next_block()?) {
            ([], _) | (_, []) => return Ok(true),
            (a, b) if !visit(a, b) => return Ok(false),
            _ => {}
        }
    }
}

/// Whether two values have the same bits, any NaN matching any NaN.
pub fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}
