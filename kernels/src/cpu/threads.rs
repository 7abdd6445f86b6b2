//! Sharing work among the threads of the current `rayon` pool.
//!
//! A *cost* counts elements that stream through the cache, or the same time in arithmetic. Cheap
//! work stays on the calling thread. A split decides which thread computes a value and never how,
//! so neither costs nor the number of threads can change a bit.

use std::marker::PhantomData;
use std::ops::Range;

use crate::Result;
use crate::order::{LEAF, Leaves, left_of};

/// The minimum cost for which waking another thread saves time: some tens of microseconds.
const MIN_PARALLEL_COST: usize = 1 << 17;
/// Multiply-adds that take as long as one element's trip through the cache.
pub const PRODUCTS_PER_COST: usize = 8;
/// Pieces for each thread, so that the others can take work from a thread that is delayed.
const PIECES: usize = 16;

fn is_worth_threads(cost: usize) -> bool {
    cost >= MIN_PARALLEL_COST && rayon::current_num_threads() > 1
}

type Body<'a> = &'a (dyn Fn(Range<usize>) -> Result<()> + Sync);

/// Calls `body` on ranges that cover `0..count` once, where each item has the given cost.
pub fn split(count: usize, cost: usize, body: Body) -> Result<()> {
    fn halve(items: Range<usize>, limit: usize, body: Body) -> Result<()> {
        if items.len() <= limit {
            return body(items);
        }
        let middle = items.start.midpoint(items.end);
        let (left, right) = rayon::join(
            || halve(items.start..middle, limit, body),
            || halve(middle..items.end, limit, body),
        );
        left.and(right)
    }
    if !is_worth_threads(count.saturating_mul(cost)) {
        return body(0..count);
    }
    let even_share = count.div_ceil(PIECES * rayon::current_num_threads());
    halve(0..count, even_share.max(MIN_PARALLEL_COST / 2 / cost), body)
}

/// [`split`], with each range's own part of outputs that hold `width` elements for each item.
pub fn fill<const N: usize>(
    outputs: [&mut [f32]; N],
    width: usize,
    cost: usize,
    body: impl Fn(Range<usize>, [&mut [f32]; N]) -> Result<()> + Sync,
) -> Result<()> {
    let len = outputs[0].len();
    let outputs = outputs.map(Shared::new);
    split(len.div_ceil(width), cost, &|items| {
        let own = items.start * width..len.min(items.end * width);
        // SAFETY: `split` gives each item to one call.
        body(items, outputs.each_ref().map(|output| unsafe { output.part(own.clone()) }))
    })
}

/// The same places in each of some planes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub planes: Range<usize>,
    pub places: Range<usize>,
}

impl Span {
    pub fn whole(planes: usize, size: usize) -> Self {
        Self { planes: 0..planes, places: 0..size }
    }

    pub fn len(&self) -> usize {
        self.planes.len() * self.places.len()
    }

    /// The same places in as many planes, from the first on.
    pub fn moved_to_start(&self) -> Self {
        Self { planes: 0..self.planes.len(), places: self.places.clone() }
    }

    /// The rows that hold its places, in planes of this width.
    pub fn rows(&self, width: usize) -> Range<usize> {
        self.places.start / width..self.places.end.div_ceil(width)
    }

    /// The two children of this node of a sum's tree; none for a leaf.
    fn children(&self, leaves: Leaves) -> Option<[Self; 2]> {
        let cut = |range: &Range<usize>, leaf: usize| {
            let middle = range.start + left_of(range.len().div_ceil(leaf)) * leaf;
            (range.len() > leaf).then_some([range.start..middle, middle..range.end])
        };
        if let Some(halves) = cut(&self.planes, leaves.samples) {
            return Some(halves.map(|planes| Self { planes, places: self.places.clone() }));
        }
        Some(cut(&self.places, LEAF)?.map(|places| Self { planes: self.planes.clone(), places }))
    }
}

/// A sum in the order of [`Leaves::sum`], whose branches run side by side.
pub struct Tree<'a, T> {
    pub leaves: Leaves,
    /// The cost of one term.
    pub cost: usize,
    pub leaf: &'a (dyn Fn(&Span) -> T + Sync),
    pub join: &'a (dyn Fn(T, T) -> T + Sync),
}

impl<T: Send> Tree<'_, T> {
    /// The value of a node.
    pub fn sum(&self, node: &Span) -> T {
        self.descend(node, true)
    }

    /// The value of a node, where `leaf` can compute any subtree. It is split only to use more
    /// threads.
    pub fn sum_of_subtrees(&self, node: &Span) -> T {
        self.descend(node, false)
    }

    fn descend(&self, node: &Span, to_leaves: bool) -> T {
        let shared = is_worth_threads(node.len().saturating_mul(self.cost));
        let child = |node| self.descend(node, to_leaves);
        match &node.children(self.leaves) {
            Some([left, right]) if shared => {
                let (left, right) = rayon::join(|| child(left), || child(right));
                (self.join)(left, right)
            }
            Some([left, right]) if to_leaves => (self.join)(child(left), child(right)),
            _ => (self.leaf)(node),
        }
    }
}

/// An output whose parts different threads write.
pub struct Shared<'a> {
    start: *mut f32,
    len: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: the elements are reached only through `unsafe`, whose users keep threads apart.
unsafe impl Sync for Shared<'_> {}

impl<'a> Shared<'a> {
    pub fn new(output: &'a mut [f32]) -> Self {
        Self { start: output.as_mut_ptr(), len: output.len(), borrow: PhantomData }
    }

    /// Where `range` begins. Panics unless all of it lies within the output.
    #[inline(always)]
    pub fn pointer(&self, range: Range<usize>) -> *mut f32 {
        assert!(range.start <= range.end && range.end <= self.len, "a part lies in its output");
        self.start.wrapping_add(range.start)
    }

    /// # Safety
    /// Nothing else may use these elements while the part lives.
    #[inline(always)]
    pub unsafe fn part(&self, range: Range<usize>) -> &'a mut [f32] {
        // SAFETY: `pointer` checks the bounds, and the caller guarantees that nothing else uses the
        // part.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(range.clone()), range.len()) }
    }
}
