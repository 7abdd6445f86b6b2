//! The two passes over a bundle: the one that sums, and the one that writes an output.
//!
//! Memory bandwidth is the limit, so each pass prefetches what the next will need: the sums for the
//! output's lines, and the map for the next bundle's inputs.

use super::formula::{Formula, Terms};
use super::mapper::Mapper;
use super::{Bundle, across, along};
use crate::cpu::simd::{Lanes, MAX_LANES, Vector};
use crate::cpu::threads::{Shared, Span, Tree};
use crate::order::Leaves;

impl<V: Vector> Bundle<'_, V> {
    fn has_small_planes(&self) -> bool {
        self.planes.size < MAX_LANES
    }

    fn tree<'a, T>(
        &self,
        leaf: &'a (dyn Fn(&Span) -> T + Sync),
        join: &'a (dyn Fn(T, T) -> T + Sync),
    ) -> Tree<'a, T> {
        Tree { leaves: Leaves::in_lanes(self.planes.size), cost: self.channels.len(), leaf, join }
    }

    fn whole(&self) -> Span {
        Span::whole(self.planes.samples, self.planes.size)
    }

    /// Each channel's `N` sums of `terms`, in the order of [`Leaves::in_lanes`].
    pub fn sums<S: Lanes, const K: usize, const N: usize>(
        &self,
        constants: [&[f32]; K],
        terms: impl Terms<V, K, [S; N]>,
    ) -> [Vec<S::Element>; N] {
        let join = |mut left: [Vec<S::Element>; N], right: [Vec<S::Element>; N]| {
            for (left, right) in left.iter_mut().zip(right) {
                left.iter_mut().zip(right).for_each(|(left, right)| *left = *left + right);
            }
            left
        };
        if self.has_small_planes() {
            let constants = across::repeated(constants, self.planes.size);
            let leaf = |leaf: &Span| across::sums(self, leaf, &constants, terms);
            self.tree(&leaf, &join).sum(&self.whole())
        } else {
            let subtree = |node: &Span| along::sums(self, node, constants, terms);
            self.tree(&subtree, &join).sum_of_subtrees(&self.whole())
        }
    }

    /// Writes `formula` of each element to its place in `output`, which has the batch's shape.
    ///
    /// # Safety
    /// Nothing else may use the bundle's elements of `output` meanwhile.
    pub unsafe fn map<const K: usize>(
        &self,
        constants: [&[f32]; K],
        output: &Shared,
        formula: impl Formula<V, K>,
    ) {
        let repeated =
            self.has_small_planes().then(|| across::repeated(constants, self.planes.size));
        // SAFETY: the caller has the bundle to itself, and the nodes that `Tree` visits are
        // disjoint.
        let part = |node: &Span| unsafe {
            let mapper = Mapper {
                inputs: self.inputs.map(<[f32]>::as_ptr),
                output: output.pointer(0..self.inputs[0].len()),
                ahead: self.ahead,
                output_ahead: self.output_ahead,
                streams: self.streams,
            };
            match &repeated {
                Some(constants) => across::map(self, node, constants, mapper, formula),
                None => along::map(self, node, constants, mapper, formula),
            }
            if self.streams {
                V::end_streams();
            }
        };
        self.tree(&part, &|(), ()| ()).sum_of_subtrees(&self.whole());
    }
}
