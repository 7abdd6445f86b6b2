use approx::{assert_abs_diff_eq, assert_relative_eq};
use proptest::prelude::*;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use replicheck_kernels::{Conv, Device, Groups, Kernel, Planes, Window};

use crate::seeded;

/// Values within `spread` of `mean`.
fn uniform(seed: u64, len: usize, mean: f32, spread: f32) -> Vec<f32> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    (0..len).map(|_| mean + spread * (random.next_u32() as i32 as f32 / 2e9)).collect()
}

fn wide(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

fn run<const N: usize>(kernel: Kernel, inputs: &[&[f32]]) -> [Vec<f32>; N] {
    let device = Device::cpu();
    let inputs: Vec<_> = inputs.iter().map(|input| device.upload(input).unwrap()).collect();
    let outputs = device.run::<N>(kernel, &inputs.iter().collect::<Vec<_>>()).unwrap();
    outputs.map(|output| output.download().unwrap())
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

proptest! {
    #![proptest_config(seeded(30))]

    /// The reference subtracts the mean before it squares, in `f64`.
    #[test]
    fn batch_norm_matches_f64(
        samples in 32..70_usize,
        size in prop::sample::select(vec![1, 9, 49, 3136]),
        center in prop::sample::select(vec![0.0_f32, -3.0, 1e4]),
        seed: u32,
    ) {
        let (len, seed) = (samples * size, u64::from(seed));
        let (x, dy) = (uniform(seed, len, center, 1.7), uniform(seed + 1, len, 0.1, 1.0));
        let groups = Groups { samples: vec![samples], channels: 1, size };
        let forward = Kernel::BatchNorm { groups: groups.clone(), eps: 1e-5, relu: false };
        let [y, means, variances, inverse_stds] = run(forward, &[&x, &[1.5], &[0.25]]);
        let backward = Kernel::BatchNormBackward { groups, relu: false };
        let [dx, dgamma, dbeta] = run(backward, &[&dy, &x, &means, &inverse_stds, &[1.5], &[0.25]]);

        let (x, dy) = (wide(&x), wide(&dy));
        let average = mean(x.iter().copied());
        let variance = mean(x.iter().map(|x| (x - average).powi(2)));
        assert_relative_eq!(f64::from(means[0]), average, max_relative = 1e-7);
        assert_relative_eq!(f64::from(variances[0]), variance, max_relative = 2e-7);

        // The mean is kept as an `f32`, so every x − mean may be off by half its last place.
        let epsilon = 2e-6 + 2.0 * f64::from(f32::EPSILON) * average.abs();
        let deviation = (variance + 1e-5).sqrt();
        let unit: Vec<f64> = x.iter().map(|x| (x - average) / deviation).collect();
        let level = mean(dy.iter().copied());
        let slope = mean(dy.iter().zip(&unit).map(|(dy, unit)| dy * unit));
        assert_abs_diff_eq!(f64::from(dbeta[0]) / len as f64, level, epsilon = 1e-7);
        assert_abs_diff_eq!(f64::from(dgamma[0]) / len as f64, slope, epsilon = epsilon);
        for at in 0..len {
            assert_abs_diff_eq!(f64::from(y[at]), 1.5 * unit[at] + 0.25, epsilon = epsilon);
            let expected = (dy[at] - level - unit[at] * slope) * 1.5 / deviation;
            assert_abs_diff_eq!(f64::from(dx[at]), expected, epsilon = epsilon);
        }
    }
}

#[test]
fn a_long_sum_does_not_drift() {
    let values = uniform(1, 3_000_000, 1e4, 1.0);
    let [sum] = run(Kernel::Sum(Planes::rows(1, values.len())), &[&values]);
    assert_relative_eq!(f64::from(sum[0]), wide(&values).iter().sum(), max_relative = 2e-7);
}

#[test]
fn convolution_and_its_gradients_match_f64() {
    let window = Window { input: [9, 7], kernel: [3, 2], stride: [2, 1], padding: [1, 1] };
    let conv = Conv { samples: 40, inputs: 18, outputs: 20, groups: 1, window };
    let lens = [conv.input().elements(), conv.weights(), conv.output().elements()];
    let [x, weights, dy] = lens.map(|len| uniform(len as u64, len, 0.0, 1.0));

    // Each product of the definition adds to one element of each result.
    let [mut dx, mut dweights, mut y] = lens.map(|len| vec![0.0_f64; len]);
    for (at, weight) in (0..lens[2]).flat_map(|at| (0..108).map(move |weight| (at, weight))) {
        let (sample, output, row, column) = (at / 800, at / 40 % 20, at / 8 % 5, at % 8);
        let (row, column) = (2 * row + weight / 2 % 3, column + weight % 2);
        if (1..=9).contains(&row) && (1..=7).contains(&column) {
            let from = (sample * 18 + weight / 6) * 63 + (row - 1) * 7 + column - 1;
            let weight = output * 108 + weight;
            y[at] += f64::from(x[from]) * f64::from(weights[weight]);
            dx[from] += f64::from(dy[at]) * f64::from(weights[weight]);
            dweights[weight] += f64::from(dy[at]) * f64::from(x[from]);
        }
    }

    for ([found], expected) in [
        (run(Kernel::Conv { conv, bias: false }, &[&x, &weights]), y),
        (run(Kernel::ConvInputGradient(conv), &[&dy, &weights]), dx),
        (run(Kernel::ConvWeightGradient(conv), &[&dy, &x]), dweights),
    ] {
        let largest = expected.iter().fold(0.0, |limit, value| value.abs().max(limit));
        assert_abs_diff_eq!(wide(&found)[..], expected[..], epsilon = 2e-6 * largest);
    }
}

#[test]
fn cross_entropy_matches_f64_on_large_logits() {
    let logits = uniform(2, 1000, 1e4, 8.0);
    let kernel = Kernel::CrossEntropy { samples: 1, classes: 1000 };
    let [loss, _, gradient] = run(kernel, &[&logits, &[7.0], &[0.5]]);
    let powers: Vec<f64> = wide(&logits).iter().map(|logit| (logit - 1e4).exp()).collect();
    let total: f64 = powers.iter().sum();
    assert_relative_eq!(f64::from(loss[0]), -(powers[7] / total).ln(), max_relative = 3e-7);
    for (class, power) in powers.iter().enumerate() {
        let expected = 0.5 * (power / total - f64::from(class == 7));
        assert_relative_eq!(f64::from(gradient[class]), expected, max_relative = 6e-7);
    }
}
