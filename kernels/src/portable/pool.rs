//! Max pooling. Padding is never chosen. Of equal elements the first is chosen, and of NaNs the
//! last.

use super::conv::source;
use crate::Pool;

pub fn forward(pool: &Pool, x: &[f32]) -> [Vec<f32>; 2] {
    let window = &pool.window;
    let winner = |plane: &[f32], place: usize| {
        (0..window.taps())
            .filter_map(|tap| Some((plane[source(window, place, tap)?], tap as f32)))
            .reduce(|best, next| if next.0 > best.0 || next.0.is_nan() { next } else { best })
            .unwrap_or((f32::NEG_INFINITY, 0.0))
    };
    let winners = x
        .chunks(window.input_size())
        .flat_map(|plane| (0..window.output_size()).map(move |place| winner(plane, place)));
    let (values, taps) = winners.unzip();
    [values, taps]
}

/// Each input adds, from +0, the gradients of the windows whose maximum it is, in the outputs'
/// order.
pub fn backward(pool: &Pool, dy: &[f32], winners: &[f32]) -> Vec<f32> {
    let (window, size) = (&pool.window, pool.window.output_size());
    let mut dx = vec![0.0; pool.planes * window.input_size()];
    for (at, (gradient, &tap)) in dy.iter().zip(winners).enumerate() {
        if let Some(place) = source(window, at % size, tap as usize) {
            dx[at / size * window.input_size() + place] += gradient;
        }
    }
    dx
}
