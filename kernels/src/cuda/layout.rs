//! Kernels that move elements, or repeat them.

use super::Gpu;
use super::arguments::{Address, Divisor, mirrored};
use super::elementwise::Function;
use crate::kernel::{Axis, broadcast_axes};
use crate::{Lookup, MAX_AXES, Map, Part, Result};

mirrored! {
    struct ViewAxis {
        size: Divisor,
        stride: u32,
    }

    /// The last axis comes first.
    struct View {
        rank: u32,
        axes: [ViewAxis; MAX_AXES],
    }

    struct JoinJob {
        /// Null for zeros.
        part: Address,
        first_column: Address,
        width: Divisor,
        /// The width of all the other parts.
        gap: u32,
    }

    /// Those of a [`Lookup`] within one batch.
    struct Sizes {
        outer: Divisor,
        size: Divisor,
        count: Divisor,
        inner: Divisor,
    }
}

impl View {
    fn new(axes: &[Axis]) -> Self {
        let mut view = Self { rank: axes.len() as u32, ..Self::default() };
        for (own, axis) in view.axes.iter_mut().zip(axes.iter().rev()) {
            *own = ViewAxis { size: Divisor::new(axis.size), stride: axis.stride as u32 };
        }
        view
    }
}

impl From<Lookup> for Sizes {
    fn from(Lookup { outer, size, count, inner, .. }: Lookup) -> Self {
        let [outer, size, count, inner] = [outer, size, count, inner].map(Divisor::new);
        Self { outer, size, count, inner }
    }
}

pub fn copy(gpu: &Gpu, axes: &[Axis], x: Address, y: Address) -> Result<()> {
    gpu.launch_fours("strided_copy", Axis::elements(axes), &[&x, &y, &View::new(axes)])
}

pub fn broadcast(gpu: &Gpu, map: Map, shapes: [&[usize]; 2], tensors: &[Address]) -> Result<()> {
    let axes = broadcast_axes(shapes);
    let views = axes.each_ref().map(|axes| View::new(axes));
    let len = Axis::elements(&axes[0]);
    gpu.launch_fours("broadcast", len, &[&tensors, &views, &Function::from(map)])
}

pub fn join(gpu: &Gpu, rows: usize, parts: &[Part], inputs: &[Address], y: Address) -> Result<()> {
    let whole: usize = parts.iter().map(|part| part.width()).sum();
    let (mut jobs, mut inputs, mut first_column) = (Vec::new(), inputs.iter().copied(), y);
    for &part in parts.iter().filter(|part| part.width() > 0) {
        let input = if let Part::Input(_) = part { inputs.next() } else { None };
        let (width, part) = (part.width(), input.unwrap_or(Address::NULL));
        let gap = (whole - width) as u32;
        jobs.push((rows * width, JoinJob { part, first_column, width: Divisor::new(width), gap }));
        first_column = first_column.add(width);
    }
    gpu.launch_jobs("join", &jobs)
}

pub fn take(gpu: &Gpu, lookup: Lookup, tensors: &[Address]) -> Result<()> {
    gpu.launch_fours("take", lookup.taken_len(), &[&tensors, &Sizes::from(lookup)])
}

/// The first launch lists the places that name each row, and the second adds along those lists.
pub fn take_backward(gpu: &Gpu, lookup: Lookup, tensors: &[Address]) -> Result<()> {
    let (dy, indices, dx) = (tensors[0], tensors[1], tensors[2]);
    let in_batch = lookup.size + lookup.count;
    let (all, len) = (lookup.batches * in_batch, lookup.table_len());
    let buffer = gpu.allocate(all)?;
    let (links, sizes) = (buffer.address(), [lookup.size as u32, all as u32]);
    gpu.launch_threads("link_places", all, &[&indices, &links, &Divisor::new(in_batch), &sizes])?;
    let sizes = Sizes::from(lookup);
    gpu.launch_threads("take_backward", len, &[&dy, &links, &dx, &sizes, &(len as u32)])
}
