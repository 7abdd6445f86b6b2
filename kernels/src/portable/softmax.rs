//! The softmax of each row.

use super::sums;
use crate::Planes;
use crate::math::{exp, max};

pub fn forward(size: usize, empty_rows_zero: bool, x: &[f32]) -> Vec<f32> {
    let softmax = |row: &[f32]| {
        let largest = row.iter().copied().fold(f32::NEG_INFINITY, max);
        if empty_rows_zero && largest == f32::NEG_INFINITY {
            return vec![0.0; size];
        }
        let powers: Vec<f32> = row.iter().map(|value| exp(value - largest)).collect();
        let total = sums::by_channel(Planes::rows(1, size), |_, at| powers[at])[0];
        powers.iter().map(|power| power / total).collect()
    };
    x.chunks(size).flat_map(softmax).collect()
}

pub fn backward(size: usize, dy: &[f32], y: &[f32]) -> Vec<f32> {
    let dots = sums::by_channel(Planes::rows(y.len() / size, size), |_, at| dy[at] * y[at]);
    (0..y.len()).map(|at| y[at] * (dy[at] - dots[at / size])).collect()
}
