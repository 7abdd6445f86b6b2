//! Kernels that move elements, or repeat them.

use crate::kernel::{broadcast_shape, broadcast_strides, index_below};
use crate::{Lookup, Map, Part};

pub fn copy(x: &[f32], shape: &[usize], strides: &[usize]) -> Vec<f32> {
    let element = |mut at: usize| {
        let mut source = 0;
        for (size, stride) in shape.iter().zip(strides).rev() {
            source += at % size * stride;
            at /= size;
        }
        x[source]
    };
    (0..shape.iter().product()).map(element).collect()
}

pub fn broadcast(map: Map, operands: [(&[f32], &[usize]); 2]) -> Vec<f32> {
    let shape = broadcast_shape(operands[0].1, operands[1].1);
    let [a, b] = operands.map(|(values, own)| copy(values, &shape, &broadcast_strides(own)));
    a.iter().zip(b).map(|(&a, b)| map.apply(a, b)).collect()
}

pub fn join(rows: usize, parts: &[Part], inputs: &[&[f32]]) -> Vec<f32> {
    let mut joined = Vec::new();
    for row in 0..rows {
        let mut next = 0;
        for &part in parts {
            match part {
                Part::Zeros(width) => joined.resize(joined.len() + width, 0.0),
                Part::Input(width) => {
                    joined.extend(&inputs[next][row * width..][..width]);
                    next += 1;
                }
            }
        }
    }
    joined
}

/// For each element that is taken, its place in the tables; none where its index is not valid.
fn sources(lookup: Lookup, indices: &[f32]) -> impl Iterator<Item = Option<usize>> {
    let Lookup { outer, size, count, inner, .. } = lookup;
    (0..lookup.taken_len()).map(move |at| {
        let (table, place) = (at / inner / count, at / inner % count);
        let row = index_below(indices[table / outer * count + place], size)?;
        Some((table * size + row) * inner + at % inner)
    })
}

pub fn take(lookup: Lookup, x: &[f32], indices: &[f32]) -> Vec<f32> {
    sources(lookup, indices).map(|source| source.map_or(f32::NAN, |at| x[at])).collect()
}

/// Each element starts at +0, and adds its gradients in the order of their indices' places.
pub fn take_backward(lookup: Lookup, dy: &[f32], indices: &[f32]) -> Vec<f32> {
    let mut dx = vec![0.0; lookup.table_len()];
    for (source, gradient) in sources(lookup, indices).zip(dy) {
        if let Some(at) = source {
            dx[at] += gradient;
        }
    }
    dx
}
