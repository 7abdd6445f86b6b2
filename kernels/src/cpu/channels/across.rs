//! Vectors across the small planes of a sample, which lie end to end as one run.

use std::borrow::Cow;

use super::Bundle;
use super::formula::{Formula, Terms};
use super::mapper::Mapper;
use super::row::{Constants, Row};
use crate::cpu::buffer::LINE;
use crate::cpu::simd::{Lanes, Vector, inlined, prefetch};
use crate::cpu::threads::Span;
use crate::order::{LANES, fold};

/// A constant for each element of a run.
pub type Repeated<'a, const K: usize> = [Cow<'a, [f32]>; K];

pub fn repeated<const K: usize>(constants: [&[f32]; K], size: usize) -> Repeated<'_, K> {
    constants.map(|constants| match size {
        1 => Cow::Borrowed(constants),
        _ => constants.iter().flat_map(|&value| std::iter::repeat_n(value, size)).collect(),
    })
}

fn tables<const K: usize>(constants: &Repeated<K>, len: usize) -> [*const f32; K] {
    constants.each_ref().map(|constants| constants[..len].as_ptr())
}

/// Each channel's sums over a leaf.
///
/// Deterministic because each element of a run is one lane of its channel, and adds the samples
/// in order.
pub fn sums<V: Vector, S: Lanes, const K: usize, const N: usize>(
    bundle: &Bundle<V>,
    leaf: &Span,
    constants: &Repeated<K>,
    terms: impl Terms<V, K, [S; N]>,
) -> [Vec<S::Element>; N] {
    let (size, samples) = (bundle.planes.size, leaf.planes.len());
    let (len, stride) = (bundle.channels.len() * size, bundle.planes.channels * size);
    let ([a, b], tables) = (bundle.inputs.map(<[f32]>::as_ptr), tables(constants, len));
    let start = bundle.offset(leaf.planes.start);
    let mut lanes = std::array::from_fn(|_| Vec::with_capacity(len.next_multiple_of(LANES)));
    // SAFETY: a bundle has its instructions, and its leaves lie in its inputs.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                // No processor predicts reads down the columns, so prefetch the next leaf
                // meanwhile, in the order of its addresses.
                let (mut next_run, mut next) = (start + samples * stride, 0);
                let mut columns = inlined(
                    #[inline(always)]
                    |first: usize, count: usize| {
                        let constants =
                            Constants::load(tables.map(|table| table.add(first)), count);
                        let mut row = Row::<S, N>::zero();
                        for sample in 0..samples {
                            let at = start + sample * stride + first;
                            for input in [a, b] {
                                prefetch(input.wrapping_add(next_run + next));
                                prefetch(input.wrapping_add(next_run + next + LINE));
                            }
                            next += LANES;
                            if next >= len {
                                (next_run, next) = (next_run + stride, 0);
                            }
                            row.add([a.add(at), b.add(at)], count, &constants, terms);
                        }
                        for (sum, lanes) in lanes.iter_mut().enumerate() {
                            Vec::extend_from_slice(lanes, &row.lanes(sum));
                        }
                    },
                );
                // Whole rows have a copy of the loop to themselves, with no test for the end.
                for row in 0..len / LANES {
                    columns(row * LANES, LANES);
                }
                if len % LANES > 0 {
                    columns(len - len % LANES, len % LANES);
                }
            },
        );
    }
    lanes.iter_mut().for_each(|lanes| lanes.truncate(len));
    if size == 1 {
        return lanes;
    }
    let folded = |own: &[S::Element]| {
        let mut lanes = [S::Element::default(); LANES];
        lanes[..size].copy_from_slice(own);
        fold(lanes)
    };
    lanes.map(|lanes| lanes.chunks_exact(size).map(folded).collect())
}

/// # Safety
/// Nothing else may use the node's elements of the output meanwhile.
pub unsafe fn map<V: Vector, const K: usize>(
    bundle: &Bundle<V>,
    node: &Span,
    constants: &Repeated<K>,
    mapper: Mapper,
    formula: impl Formula<V, K>,
) {
    let len = bundle.channels.len() * bundle.planes.size;
    let tables = tables(constants, len);
    // SAFETY: a bundle has its instructions, and its nodes lie in its inputs. A small plane is
    // never cut, so the whole run belongs to the node.
    unsafe {
        let constants = inlined(
            #[inline(always)]
            move |at: usize, count: usize| {
                let mut vectors = [V::splat(0.0); K];
                for (vector, table) in vectors.iter_mut().zip(tables) {
                    *vector = V::load_first(table.add(at), count);
                }
                vectors
            },
        );
        V::enable(
            #[inline(always)]
            || {
                for sample in node.planes.clone() {
                    mapper.run(bundle.offset(sample), len, constants, formula);
                }
            },
        );
    }
}
