//! BatchNorm: its stages, and the whole as those stages run on each group in turn.

use super::sums::by_channel;
use crate::{Groups, Map, Planes};

/// A channel's mean, biased variance and inverse deviation, from Σx and Σx² over `count` elements.
///
/// The square of an `f32` is exact in an `f64`, and 29 bits are left for the cancellation.
#[inline(always)]
pub fn channel_statistics([sum, squares]: [f64; 2], count: usize, eps: f32) -> [f32; 3] {
    let mean = sum / count as f64;
    let variance = squares / count as f64 - mean * mean;
    let variance = if variance < 0.0 { 0.0 } else { variance as f32 };
    [mean as f32, variance, Map::InverseStd(eps).apply(variance, 0.0)]
}

/// What BatchNorm does to one channel.
#[derive(Clone, Copy)]
pub struct Affine {
    pub mean: f32,
    pub inverse_std: f32,
    /// γ times the inverse deviation.
    pub scale: f32,
    pub beta: f32,
    pub relu: bool,
}

impl Affine {
    #[inline(always)]
    pub fn new([mean, inverse_std, gamma, beta]: [f32; 4], relu: bool) -> Self {
        Self { mean, inverse_std, scale: gamma * inverse_std, beta, relu }
    }

    /// One per channel, from means, inverse deviations, γ and β.
    pub fn each(inputs: &[&[f32]], relu: bool) -> Vec<Self> {
        (0..inputs[0].len())
            .map(|channel| Self::new(std::array::from_fn(|input| inputs[input][channel]), relu))
            .collect()
    }

    #[inline(always)]
    pub fn output(&self, x: f32) -> f32 {
        let y = (x - self.mean) * self.scale + self.beta;
        if self.relu { Map::Relu.apply(y, 0.0) } else { y }
    }

    /// The gradient after the backward pass of the ReLU, if there is one.
    #[inline(always)]
    pub fn arriving(&self, dy: f32, x: f32) -> f32 {
        if self.relu { Map::ReluBackward.apply(dy, self.output(x)) } else { dy }
    }

    /// The mean gradient, and the slope of the gradient against x − mean.
    #[inline(always)]
    pub fn trend(&self, [sum, dot]: [f32; 2], count: usize) -> [f32; 2] {
        [sum / count as f32, dot * self.inverse_std / count as f32 * self.inverse_std]
    }

    #[inline(always)]
    pub fn input_gradient(&self, dy: f32, x: f32, [level, slope]: [f32; 2]) -> f32 {
        ((self.arriving(dy, x) - level) - (x - self.mean) * slope) * self.scale
    }
}

/// An `f64` as two elements, low half first.
pub fn halves(value: f64) -> [f32; 2] {
    [value.to_bits() as u32, (value.to_bits() >> 32) as u32].map(f32::from_bits)
}

fn wholes(halves: &[f32]) -> Vec<f64> {
    let whole = |pair: &[f32]| {
        f64::from_bits(u64::from(pair[0].to_bits()) | u64::from(pair[1].to_bits()) << 32)
    };
    halves.chunks(2).map(whole).collect()
}

/// A moment as it is stored. Its NaN is canonical, since a digest sees only the halves.
pub fn stored(moment: f64) -> [f32; 2] {
    halves(if moment.is_nan() { f64::from_bits(0x7ff8 << 48) } else { moment })
}

pub fn moments(planes: Planes, x: &[f32]) -> Vec<f32> {
    let sums = by_channel(planes, |_, at| f64::from(x[at]));
    let squares = by_channel(planes, |_, at| f64::from(x[at]) * f64::from(x[at]));
    sums.into_iter().zip(squares).flat_map(<[f64; 2]>::from).flat_map(stored).collect()
}

pub fn join_moments(left: &[f32], right: &[f32]) -> Vec<f32> {
    wholes(left)
        .into_iter()
        .zip(wholes(right))
        .flat_map(|(left, right)| stored(left + right))
        .collect()
}

pub fn statistics(moments: &[f32], count: usize, eps: f32) -> [Vec<f32>; 3] {
    let channels: Vec<[f32; 3]> = wholes(moments)
        .chunks(2)
        .map(|pair| channel_statistics([pair[0], pair[1]], count, eps))
        .collect();
    std::array::from_fn(|statistic| channels.iter().map(|channel| channel[statistic]).collect())
}

pub fn normalize(planes: Planes, x: &[f32], affines: &[Affine]) -> Vec<f32> {
    (0..x.len()).map(|at| affines[at / planes.size % planes.channels].output(x[at])).collect()
}

pub fn gradient_sums(planes: Planes, dy: &[f32], x: &[f32], affines: &[Affine]) -> [Vec<f32>; 2] {
    let arriving = |channel: usize, at: usize| affines[channel].arriving(dy[at], x[at]);
    let product =
        |channel: usize, at: usize| arriving(channel, at) * (x[at] - affines[channel].mean);
    [by_channel(planes, arriving), by_channel(planes, product)]
}

pub fn input_gradient(
    planes: Planes,
    dy: &[f32],
    x: &[f32],
    affines: &[Affine],
    sums: [&[f32]; 2],
    count: usize,
) -> Vec<f32> {
    let element = |at: usize| {
        let channel = at / planes.size % planes.channels;
        let trend = affines[channel].trend(sums.map(|sums| sums[channel]), count);
        affines[channel].input_gradient(dy[at], x[at], trend)
    };
    (0..x.len()).map(element).collect()
}

pub fn forward(
    groups: &Groups,
    eps: f32,
    relu: bool,
    x: &[f32],
    gamma: &[f32],
    beta: &[f32],
) -> [Vec<f32>; 4] {
    let mut outputs = [const { Vec::new() }; 4];
    for (planes, range) in groups.each() {
        let x = &x[range];
        let [mean, variance, inverse_std] =
            statistics(&moments(planes, x), planes.samples * planes.size, eps);
        let y = normalize(planes, x, &Affine::each(&[&mean, &inverse_std, gamma, beta], relu));
        outputs
            .iter_mut()
            .zip([y, mean, variance, inverse_std])
            .for_each(|(all, own)| all.extend(own));
    }
    outputs
}

/// `saved` holds every group's means and inverse deviations, then γ and β.
pub fn backward(
    groups: &Groups,
    relu: bool,
    dy: &[f32],
    x: &[f32],
    saved: &[&[f32]],
) -> [Vec<f32>; 3] {
    let mut outputs = [const { Vec::new() }; 3];
    for (group, (planes, range)) in groups.each().enumerate() {
        let (dy, x) = (&dy[range.clone()], &x[range]);
        let own = group * planes.channels..(group + 1) * planes.channels;
        let affines =
            Affine::each(&[&saved[0][own.clone()], &saved[1][own], saved[2], saved[3]], relu);
        let [sums, dots] = gradient_sums(planes, dy, x, &affines);
        let dx =
            input_gradient(planes, dy, x, &affines, [&sums, &dots], planes.samples * planes.size);
        let dgamma =
            dots.iter().zip(&affines).map(|(dot, affine)| dot * affine.inverse_std).collect();
        outputs.iter_mut().zip([dx, dgamma, sums]).for_each(|(all, own)| all.extend(own));
    }
    outputs
}
