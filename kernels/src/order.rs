//! The order of every sum. Snapshots store digests of the results, so this is a stored format.

use std::ops::{Add, Range};

/// The version of the arithmetic, which snapshots record. A released version never changes.
pub const VERSION: u32 = 1;

/// Element `i` of a plane is added in lane `i % LANES`: 128 bytes, which is two AVX-512 vectors
/// or one GPU cache line.
pub const LANES: usize = 32;

/// The maximum number of terms in one leaf of a sum's tree.
pub const LEAF: usize = 1024;

/// How a sum over samples, each a plane of terms, is cut into leaves.
///
/// It depends on the plane's size alone, so neither the batch nor its split can move a boundary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leaves {
    /// Samples in a leaf: a power of two, and 1 where a plane fills a leaf or more.
    pub samples: usize,
    /// Terms in a plane.
    pub plane: usize,
}

impl Leaves {
    /// The leaves of a sum whose leaf is one chain: a weight gradient.
    pub fn chained(plane: usize) -> Self {
        Self { samples: 1 << (LEAF / plane.max(1)).max(1).ilog2(), plane }
    }

    /// The leaves of a sum whose leaf runs in [`LANES`] chains: a channel's sum.
    pub fn in_lanes(plane: usize) -> Self {
        Self { plane, ..Self::chained(plane.max(1).next_multiple_of(LANES)) }
    }

    /// Sums `samples` planes, given the value of the leaf over some samples and part of a plane.
    pub fn sum<T>(self, samples: usize, leaf: impl Fn(Range<usize>, Range<usize>) -> T) -> T
    where
        T: Add<Output = T> + Default,
    {
        let piece =
            |index: usize, size: usize, end: usize| index * size..end.min((index + 1) * size);
        tree(0..samples.div_ceil(self.samples), &|block| {
            tree(0..self.plane.div_ceil(LEAF), &|chunk| {
                leaf(piece(block, self.samples, samples), piece(chunk, LEAF, self.plane))
            })
        })
    }
}

/// How many of a node's `count` leaves lie under its left child: the largest power of two below
/// `count`. Every subtree is then the tree that its leaves would have on their own.
pub fn left_of(count: usize) -> usize {
    count.next_power_of_two() / 2
}

/// Joins neighbours in pairs, then pairs of pairs, and so on.
pub fn tree<T>(leaves: Range<usize>, leaf: &impl Fn(usize) -> T) -> T
where
    T: Add<Output = T> + Default,
{
    match leaves.len() {
        0 => T::default(),
        1 => leaf(leaves.start),
        count => {
            let middle = leaves.start + left_of(count);
            tree(leaves.start..middle, leaf) + tree(middle..leaves.end, leaf)
        }
    }
}

/// Joins lanes by folding the upper half onto the lower, as vector registers and warps do.
#[inline(always)]
pub fn fold<T: Add<Output = T> + Copy>(mut lanes: [T; LANES]) -> T {
    let mut width = LANES / 2;
    while width > 0 {
        for lane in 0..width {
            lanes[lane] = lanes[lane] + lanes[lane + width];
        }
        width /= 2;
    }
    lanes[0]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaves_hold_a_power_of_two_of_samples() {
        let samples = |leaves: fn(usize) -> Leaves| {
            [1, 16, 49, 196, 784, 3136].map(|plane| leaves(plane).samples)
        };
        assert_eq!(samples(Leaves::chained), [1024, 64, 16, 4, 1, 1]);
        assert_eq!(samples(Leaves::in_lanes), [32, 32, 16, 4, 1, 1]);
    }

    #[test]
    fn an_unpaired_node_joins_last() {
        // A chain would lose each 1 against 2^24; the tree adds the second pair first.
        let terms = [16_777_216.0_f32, 0.0, 1.0, 1.0, 2.0];
        assert_eq!(tree(0..5, &|index| terms[index]), 16_777_220.0);
    }
}
