//! A matrix product whose operands are read in place: `output[row][column]` is one chain of
//! `left[row][term] · right[term][column]`.
//!
//! A column or a term is a number of three digits, such as sample, y and x, and an operand's index
//! is a weighted sum of the digits. Indices wrap, so a step may be negative.

use super::Gpu;
use super::arguments::{Address, Divisor, mirrored};
use crate::Result;

/// The maximum number of phases in one launch: those of a stride of 2 along both axes.
pub const PHASES: usize = 4;

mirrored! {
    /// How far each digit moves an index.
    pub struct Steps {
        pub outer: u32,
        pub middle: u32,
        pub inner: u32,
    }

    /// The columns, or the terms: how many, and the bases of their two lower digits.
    pub struct Axis {
        pub len: u32,
        middle: Divisor,
        inner: Divisor,
    }

    /// Where an operand's elements lie.
    pub struct Strides {
        pub group: u32,
        pub row: u32,
        pub column: Steps,
        pub term: Steps,
    }

    /// A coordinate in the right operand's plane, which one digit of the column and one of the term
    /// move. Outside `0..len` the element is a zero of the padding.
    pub struct Bound {
        pub column: u32,
        pub term: u32,
        pub len: u32,
    }

    /// Each index and coordinate where every digit is zero.
    pub struct Origins {
        pub left: u32,
        pub right: u32,
        pub output: u32,
        pub y: u32,
        pub x: u32,
    }

    /// Some of the columns, with terms of their own. The default has no columns.
    pub struct Phase {
        /// Its first block, or thread where there are no tiles. The launch sets it.
        first: u32,
        pub columns: Axis,
        pub terms: Axis,
        pub origins: Origins,
    }

    pub struct Product {
        /// Independent products of one shape.
        pub groups: u32,
        pub rows: u32,
        pub phases: [Phase; PHASES],
        pub left: Strides,
        pub right: Strides,
        pub output: Strides,
        /// For the middle digits.
        pub y: Bound,
        /// For the inner digits.
        pub x: Bound,
        pub cut: Cut,
        /// Whether neighbouring terms, and not rows or columns, are neighbours in memory.
        pub left_by_term: bool,
        pub right_by_term: bool,
    }

    /// The terms come in spans, each of some chunks. A chunk is a leaf, with results of its own.
    pub struct Cut {
        pub span: u32,
        pub chunk: u32,
        pub chunks: u32,
        /// The distance between two leaves' results.
        pub results: u32,
    }
}

impl Steps {
    pub fn new([outer, middle, inner]: [usize; 3]) -> Self {
        Self { outer: outer as u32, middle: middle as u32, inner: inner as u32 }
    }

    /// Through `[…][height][width]`, with the outer digit moving by `outer`.
    pub fn dense(outer: usize, [_, width]: [usize; 2]) -> Self {
        Self::new([outer, width, 1])
    }
}

impl Axis {
    pub fn new(outer: usize, [middle, inner]: [usize; 2]) -> Self {
        let len = (outer * middle * inner) as u32;
        Self { len, middle: Divisor::new(middle), inner: Divisor::new(inner) }
    }
}

impl Cut {
    /// All the terms in one chain.
    pub const NONE: Self = Self { span: 1 << 31, chunk: 1 << 31, chunks: 1, results: 0 };
}

impl Phase {
    pub fn new(columns: Axis, terms: Axis, origins: Origins) -> Self {
        Self { first: 0, columns, terms, origins }
    }

    /// `phases`, and empty ones for those that are missing.
    pub fn padded(phases: &[Self]) -> [Self; PHASES] {
        std::array::from_fn(|index| phases.get(index).copied().unwrap_or_default())
    }
}

impl Product {
    /// The independent products in a phase: one for each leaf of each group.
    pub fn tasks(&self, phase: &Phase) -> usize {
        let leaves = phase.terms.len.div_ceil(self.cut.span).max(1) * self.cut.chunks;
        leaves as usize * self.groups as usize
    }

    pub fn results(&self, phase: &Phase) -> usize {
        self.tasks(phase) * self.rows as usize * phase.columns.len as usize
    }

    /// Gives each phase in turn `size` blocks or threads, and returns their total.
    pub fn place_phases(&mut self, size: impl Fn(&Self, &Phase) -> usize) -> usize {
        let mut total = 0;
        for index in 0..PHASES {
            self.phases[index].first = total as u32;
            total += size(self, &self.phases[index]);
        }
        total
    }
}

/// How many nodes `join_leaves` joins into one.
const FAN_IN: usize = 32;

/// Sums `[outer][count][width]` over `count`, by the tree of [`crate::order`].
pub fn join(gpu: &Gpu, nodes: Address, shape: [usize; 3], output: Address) -> Result<()> {
    let [outer, count, width] = shape;
    let joined = count.div_ceil(FAN_IN);
    let len = outer * joined * width;
    let launch = |to: Address| {
        let sizes = [joined, width].map(Divisor::new);
        gpu.launch_threads(
            "join_leaves",
            len,
            &[&nodes, &to, &(count as u32), &sizes, &(len as u32)],
        )
    };
    if joined == 1 {
        return launch(output);
    }
    let higher = gpu.allocate(len)?;
    launch(higher.address())?;
    join(gpu, higher.address(), [outer, joined, width], output)
}
