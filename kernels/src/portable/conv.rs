//! Convolution, and with a one-element window the matrix products of a linear layer.
//!
//! Every sum is built from chains of fused multiply-adds, so any tiling gives the same bits.
//! Padding is a zero that is multiplied like any element: against an infinity it gives NaN.

use crate::math::fma;
use crate::order::Leaves;
use crate::{Conv, Window};

/// Starts at +0, and ends by adding +0: the result is never −0, so that a tile may be filled up
/// with products of zeros.
fn chain(products: impl Iterator<Item = (f32, f32)>) -> f32 {
    products.fold(0.0, |sum, (a, b)| fma(a, b, sum)) + 0.0
}

/// The place in the input plane that `tap` reads for the output at `place`; none in the padding.
pub fn source(window: &Window, place: usize, tap: usize) -> Option<usize> {
    let width = window.output()[1];
    let (place, tap) =
        ([place / width, place % width], [tap / window.kernel[1], tap % window.kernel[1]]);
    let along = |axis: usize| {
        let padded = place[axis] * window.stride[axis] + tap[axis];
        padded.checked_sub(window.padding[axis]).filter(|&at| at < window.input[axis])
    };
    Some(along(0)? * window.input[1] + along(1)?)
}

/// The element of `x` that an output channel's `weight`th weight multiplies at `place`.
fn input(conv: &Conv, x: &[f32], sample: usize, output: usize, weight: usize, place: usize) -> f32 {
    let group = output / (conv.outputs / conv.groups);
    let channel = group * (conv.inputs / conv.groups) + weight / conv.window.taps();
    let plane = (sample * conv.inputs + channel) * conv.window.input_size();
    source(&conv.window, place, weight % conv.window.taps()).map_or(0.0, |at| x[plane + at])
}

/// One chain per output, in the order of its weights; then the bias.
pub fn forward(conv: &Conv, x: &[f32], weights: &[f32], bias: Option<&[f32]>) -> Vec<f32> {
    let (size, fan_in) = (conv.window.output_size(), conv.fan_in());
    let element = |at: usize| {
        let (sample, output, place) =
            (at / size / conv.outputs, at / size % conv.outputs, at % size);
        let product = |weight| {
            (input(conv, x, sample, output, weight, place), weights[output * fan_in + weight])
        };
        chain((0..fan_in).map(product)) + bias.map_or(0.0, |bias| bias[output])
    };
    (0..conv.output().elements()).map(element).collect()
}

/// One chain per input, over output channels and then taps. Taps that the stride steps over are
/// left out; the others read zero where they fall outside `dy`.
pub fn input_gradient(conv: &Conv, dy: &[f32], weights: &[f32]) -> Vec<f32> {
    let window = &conv.window;
    let (size, taps, [height, width]) = (window.input_size(), window.taps(), window.output());
    let (inputs, outputs) = (conv.inputs / conv.groups, conv.outputs / conv.groups);
    let element = |at: usize| {
        let (sample, channel, place) =
            (at / size / conv.inputs, at / size % conv.inputs, at % size);
        let along = |axis: usize, place: usize, tap: usize| {
            let distance = (place + window.padding[axis]) as isize - tap as isize;
            let stride = window.stride[axis] as isize;
            (distance % stride == 0).then_some(distance / stride)
        };
        let product = |term: usize| {
            let (output, tap) = (channel / inputs * outputs + term / taps, term % taps);
            let row = along(0, place / window.input[1], tap / window.kernel[1])?;
            let column = along(1, place % window.input[1], tap % window.kernel[1])?;
            let inside =
                (0..height as isize).contains(&row) && (0..width as isize).contains(&column);
            let plane = (sample * conv.outputs + output) * height * width;
            let gradient =
                if inside { dy[plane + row as usize * width + column as usize] } else { 0.0 };
            Some((gradient, weights[(output * inputs + channel % inputs) * taps + tap]))
        };
        chain((0..outputs * taps).filter_map(product))
    };
    (0..conv.input().elements()).map(element).collect()
}

/// One tree per weight, whose leaves are chains over samples and then output places.
pub fn weight_gradient(conv: &Conv, dy: &[f32], x: &[f32]) -> Vec<f32> {
    let size = conv.window.output_size();
    let element = |at: usize| {
        let (output, weight) = (at / conv.fan_in(), at % conv.fan_in());
        let product = |sample: usize, place: usize| {
            (
                dy[(sample * conv.outputs + output) * size + place],
                input(conv, x, sample, output, weight, place),
            )
        };
        Leaves::chained(size).sum(conv.samples, |samples, chunk| {
            chain(samples.flat_map(|sample| chunk.clone().map(move |place| product(sample, place))))
        })
    };
    (0..conv.weights()).map(element).collect()
}
