//! Cutting the results of some products into blocks, each of which one thread computes.

use std::ops::Range;

use super::tile::ROWS;
use crate::cpu::simd::MAX_LANES;

/// Terms that every tile of a block takes before any goes on.
pub const TERMS: usize = 256;
/// Elements of the right factor that are packed at a time: few enough to stay in L2.
const PACKED: usize = 64 << 10;
/// The maximum number of rows in a block.
const MAX_ROWS: usize = 2048;
/// With this many blocks for each thread, an odd one out no longer matters.
const ENOUGH: usize = 8;
/// The minimum number of multiply-adds in a block that is cut to give a thread work.
const MIN_PRODUCTS: usize = 1 << 20;

/// The blocks of one product.
pub struct Blocks {
    shape: [usize; 2],
    counts: [usize; 2],
}

impl Blocks {
    /// For one of `products` that can run side by side. Each block packs its own factors, so they
    /// are as large as the cache and an equal share for each thread allow.
    pub fn new(products: usize, shape @ [rows, columns]: [usize; 2], terms: usize) -> Self {
        let counts = [rows.div_ceil(MAX_ROWS), columns.div_ceil(PACKED / terms.min(TERMS))];
        let (mut blocks, threads) = (Self { shape, counts }, rayon::current_num_threads());
        loop {
            let all = products * blocks.count();
            let sides = [0, 1].map(|axis| shape[axis] / blocks.counts[axis]);
            let longer = usize::from(sides[1] > sides[0]);
            let is_small =
                sides[0] * sides[1] * terms < MIN_PRODUCTS || sides[longer] < 4 * MAX_LANES;
            if all.is_multiple_of(threads) || all >= ENOUGH * threads || is_small {
                return blocks;
            }
            blocks.counts[longer] += 1;
        }
    }

    pub fn count(&self) -> usize {
        self.counts[0] * self.counts[1]
    }

    /// The results in a block, about.
    pub fn size(&self) -> usize {
        (self.shape[0] * self.shape[1]).div_ceil(self.count())
    }

    /// A block's rows and columns. Neither is empty.
    pub fn get(&self, index: usize) -> [Range<usize>; 2] {
        let cut = |axis: usize, index: usize, unit: usize| {
            let (size, count) = (self.shape[axis], self.counts[axis]);
            let bound = |index: usize| size.min(index * size.div_ceil(unit) / count * unit);
            bound(index)..bound(index + 1)
        };
        [cut(0, index / self.counts[1], ROWS), cut(1, index % self.counts[1], MAX_LANES)]
    }
}
