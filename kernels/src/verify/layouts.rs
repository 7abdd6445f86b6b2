//! Kernels that move elements, with difficult shapes.

use super::random::Random;
use crate::kernel::broadcast_strides;
use crate::{Kernel, Lookup, MAX_AXES, Map, Part};

/// A shape of any rank, in which any axis may be the long one.
fn shape(rng: &mut Random) -> Vec<usize> {
    let rank = if rng.one_in(4) { rng.within(1..=MAX_AXES) } else { rng.within(1..=4) };
    let limit = if rank > 4 { 5 } else { 300 };
    let sizes = rng.sizes([limit; MAX_AXES]);
    rng.order(rank).into_iter().map(|axis| sizes[axis]).collect()
}

pub fn broadcast(rng: &mut Random, map: Map) -> Kernel {
    let shape = shape(rng);
    let axis = |size| rng.pick(&[(size, size), (size, size), (size, 1), (1, size)]);
    let (a, b) = shape.into_iter().map(axis).unzip();
    Kernel::Broadcast { map, a, b }
}

/// A permutation of a tensor, with some axes sliced and some repeated.
pub fn copy(rng: &mut Random) -> Kernel {
    let mut sizes = shape(rng);
    let (len, mut steps, mut offset) = (sizes.iter().product(), broadcast_strides(&sizes), 0);
    for (size, step) in sizes.iter_mut().zip(&mut steps) {
        if rng.one_in(4) {
            let (start, every) = (rng.within(0..=*size / 2), rng.pick(&[1, 1, 2]));
            offset += start * *step;
            (*size, *step) = (rng.within(1..=(*size - start).div_ceil(every)), *step * every);
        } else if rng.one_in(8) {
            *step = 0;
        }
    }
    let order = if rng.one_in(4) { (0..sizes.len()).collect() } else { rng.order(sizes.len()) };
    let (shape, strides) = order.into_iter().map(|axis| (sizes[axis], steps[axis])).unzip();
    Kernel::Copy { shape, strides, offset, len }
}

pub fn join(rng: &mut Random) -> Kernel {
    let [count, limit, rows] = rng.sizes([6, 3000, 300]);
    let part = |_| match rng.one_in(3) {
        true => Part::Zeros(rng.size(limit) - 1),
        false => Part::Input(rng.size(limit)),
    };
    let mut parts: Vec<Part> = (1..count).map(part).collect();
    parts.insert(rng.within(0..=count - 1), Part::Input(limit));
    Kernel::Join { rows, parts }
}

pub fn lookup(rng: &mut Random) -> Lookup {
    let [limit, batches, inner, outer] = rng.sizes([200, 5, 200, 30]);
    let other = rng.size(limit);
    let (size, count) = rng.pick(&[(limit, other), (other, limit)]);
    Lookup { batches, outer, size, count, inner }
}
