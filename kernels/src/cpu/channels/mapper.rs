//! The innermost loop of a pass that writes an output.

use super::formula::Formula;
use crate::cpu::buffer::LINE;
use crate::cpu::simd::{Vector, inlined, prefetch};

/// Where a batch's inputs and output begin. It is copied into the loops, so that a short run does
/// not pay for finding them again.
#[derive(Clone, Copy)]
pub struct Mapper {
    pub inputs: [*const f32; 2],
    pub output: *mut f32,
    /// How far ahead of itself it fetches its inputs.
    pub ahead: usize,
    /// The same for the output; 0 where its lines are there already, or not needed.
    pub output_ahead: usize,
    /// Whether the output goes past the cache. Every run then fills whole lines.
    pub streams: bool,
}

impl Mapper {
    /// Maps `len` elements from `start` on. `constants` is given a place in that run, and the
    /// number of lanes wanted.
    ///
    /// # Safety
    /// As [`Vector`], for a run that lies in the batch and that nothing else uses in the output.
    #[inline(always)]
    pub unsafe fn run<V: Vector, const K: usize>(
        self,
        start: usize,
        len: usize,
        constants: impl Fn(usize, usize) -> [V; K],
        formula: impl Formula<V, K>,
    ) {
        // SAFETY: every vector lies within the run.
        unsafe {
            let (a, b) = (self.inputs[0].add(start), self.inputs[1].add(start));
            let to = self.output.add(start);
            if len < V::LANES {
                let (a, b) = (V::load_first(a, len), V::load_first(b, len));
                return formula(constants(0, len), a, b).store_first(to, len);
            }
            let results = inlined(
                #[inline(always)]
                |at| formula(constants(at, V::LANES), V::load(a.add(at)), V::load(b.add(at))),
            );
            // The last vector writes some elements again, since a masked store can be far slower.
            // It is read first: after the stores, its loads would wait for those at a similar
            // address.
            let (last, mut at) = (results(len - V::LANES), 0);
            loop {
                prefetch(a.wrapping_add(at + self.ahead));
                prefetch(b.wrapping_add(at + self.ahead));
                if self.output_ahead > 0 {
                    prefetch(to.wrapping_add(at + self.output_ahead));
                }
                if at + LINE > len {
                    break;
                }
                for vector in 0..LINE / V::LANES {
                    let at = at + vector * V::LANES;
                    match self.streams {
                        true => results(at).stream(to.add(at)),
                        false => results(at).store(to.add(at)),
                    }
                }
                at += LINE;
            }
            for vector in 0..LINE / V::LANES - 1 {
                let at = at + vector * V::LANES;
                if at + V::LANES < len {
                    results(at).store(to.add(at));
                }
            }
            if at < len {
                last.store(to.add(len - V::LANES));
            }
        }
    }
}
