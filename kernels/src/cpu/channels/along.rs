//! Vectors along a plane.

use std::ops::Add;

use super::Bundle;
use super::formula::{Formula, Terms};
use super::mapper::Mapper;
use super::row::{Constants, Row, splat};
use crate::cpu::buffer::LINE;
use crate::cpu::simd::{Lanes, Vector, inlined, prefetch};
use crate::cpu::threads::Span;
use crate::order::{LANES, Leaves};

/// Sums that run side by side through one tree.
struct Together<T, const N: usize>([T; N]);

impl<T: Default + Copy, const N: usize> Default for Together<T, N> {
    fn default() -> Self {
        Self([T::default(); N])
    }
}

impl<T: Add<Output = T> + Copy, const N: usize> Add for Together<T, N> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|sum| self.0[sum] + other.0[sum]))
    }
}

/// Each channel's sums over a node of the tree, which is the tree of a smaller batch.
pub fn sums<V: Vector, S: Lanes, const K: usize, const N: usize>(
    bundle: &Bundle<V>,
    node: &Span,
    constants: [&[f32]; K],
    terms: impl Terms<V, K, [S; N]>,
) -> [Vec<S::Element>; N] {
    let size = bundle.planes.size;
    let leaves = Leaves { plane: node.places.len(), ..Leaves::in_lanes(size) };
    let mut sums = std::array::from_fn(|_| Vec::with_capacity(bundle.channels.len()));
    for channel in 0..bundle.channels.len() {
        let constants = constants.map(|constants| constants[channel]);
        let Together(totals) = leaves.sum(node.planes.len(), |samples, places| {
            let first = bundle.offset(node.planes.start + samples.start) + channel * size;
            let first = first + node.places.start + places.start;
            // SAFETY: a bundle has its instructions, and its nodes lie in its inputs.
            Together(unsafe {
                V::enable(
                    #[inline(always)]
                    || leaf(bundle, first, [samples.len(), places.len()], constants, terms),
                )
            })
        });
        sums.iter_mut().zip(totals).for_each(|(sums, total): (&mut Vec<_>, _)| sums.push(total));
    }
    sums
}

/// # Safety
/// As [`Vector`], with `len` elements from `first` on in each of `samples` samples.
#[inline(always)]
unsafe fn leaf<V: Vector, S: Lanes, const K: usize, const N: usize>(
    bundle: &Bundle<V>,
    first: usize,
    [samples, len]: [usize; 2],
    constants: [f32; K],
    terms: impl Terms<V, K, [S; N]>,
) -> [S::Element; N] {
    let ([a, b], wanted) = (bundle.inputs.map(<[f32]>::as_ptr), bundle.wanted_after_sums);
    let (whole, rest) = (len - len % LANES, len % LANES);
    let stride = bundle.planes.channels * bundle.planes.size;
    // SAFETY: the caller guarantees that these elements are valid.
    unsafe {
        let repeated = constants.map(|constant| [constant; LANES]);
        let of_rest = Constants::load(repeated.each_ref().map(|lanes| lanes.as_ptr()), rest);
        let (constants, mut row) = (Constants::splat(constants), Row::zero());
        for sample in 0..samples {
            let mut at = first + sample * stride;
            for _ in 0..whole / LANES {
                prefetch(wanted.at(at));
                prefetch(wanted.at(at + LINE));
                row.add([a.add(at), b.add(at)], LANES, &constants, terms);
                at += LANES;
            }
            if rest > 0 {
                prefetch(wanted.at(at));
                prefetch(wanted.at(at + rest - 1));
                row.add([a.add(at), b.add(at)], rest, &of_rest, terms);
            }
        }
        let mut totals = [S::Element::default(); N];
        for (sum, total) in totals.iter_mut().enumerate() {
            *total = row.fold(sum);
        }
        totals
    }
}

/// # Safety
/// Nothing else may use the node's elements of the output meanwhile.
pub unsafe fn map<V: Vector, const K: usize>(
    bundle: &Bundle<V>,
    node: &Span,
    constants: [&[f32]; K],
    mapper: Mapper,
    formula: impl Formula<V, K>,
) {
    let (len, size, channels) = (node.places.len(), bundle.planes.size, bundle.channels.len());
    let tables = constants.map(|constants| constants[..channels].as_ptr());
    // SAFETY: a bundle has its instructions, and its nodes lie in its inputs.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let (mapper, tables) = (mapper, tables);
                for sample in node.planes.clone() {
                    let first = bundle.offset(sample) + node.places.start;
                    for channel in 0..channels {
                        let constants = splat(tables.map(|table| *table.add(channel)));
                        let constants = inlined(
                            #[inline(always)]
                            |_, _| constants,
                        );
                        mapper.run(first + channel * size, len, constants, formula);
                    }
                }
            },
        );
    }
}
