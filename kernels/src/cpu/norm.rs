//! BatchNorm, whole and in stages. The whole takes each bundle through all its stages in turn.

use super::channels::{Batch, Bundle};
use super::simd::{Vector, Wide};
use super::threads::Shared;
use super::{Buffer, Cpu};
use crate::portable::norm::{Affine, channel_statistics, stored};
use crate::{Groups, Planes, Result};

/// The fields of each channel's [`Affine`].
struct Constants<'a> {
    means: &'a [f32],
    inverse_stds: &'a [f32],
    scales: Vec<f32>,
    betas: &'a [f32],
}

impl<'a> Constants<'a> {
    fn new([means, inverse_stds, gammas, betas]: [&'a [f32]; 4]) -> Self {
        let scales = gammas.iter().zip(inverse_stds).map(|(gamma, inverse)| gamma * inverse);
        Self { means, inverse_stds, scales: scales.collect(), betas }
    }

    /// A bundle's own, from every group's means and inverse deviations, and then γ and β.
    fn of<V>(bundle: &Bundle<V>, tables: &[&'a [f32]]) -> Self {
        Self::new(std::array::from_fn(|table| {
            let of_every_group = table < 2;
            &tables[table][if of_every_group { &bundle.entries } else { &bundle.channels }.clone()]
        }))
    }

    fn of_output(&self) -> [&[f32]; 3] {
        [self.means, &self.scales, self.betas]
    }

    fn affine(&self, channel: usize, relu: bool) -> Affine {
        let [mean, scale, beta] = self.of_output().map(|constants| constants[channel]);
        Affine { mean, inverse_std: self.inverse_stds[channel], scale, beta, relu }
    }
}

/// Compiles `$body` with and without the ReLU, so that no loop tests for it.
macro_rules! with_relu {
    ($relu:expr, $name:ident => $body:expr) => {
        if $relu {
            const $name: bool = true;
            $body
        } else {
            const $name: bool = false;
            $body
        }
    };
}

/// [`Affine::output`] before any ReLU.
#[inline(always)]
fn affine<V: Vector>([mean, scale, beta]: [V; 3], x: V) -> V {
    (x - mean) * scale + beta
}

/// What the ReLU, if there is one, passes on of `value` at the input `x`.
#[inline(always)]
fn passed<V: Vector>(relu: bool, value: V, constants: [V; 3], x: V) -> V {
    // SAFETY: a vector exists only where the processor has its instructions.
    if relu { unsafe { value.gated(affine(constants, x)) } } else { value }
}

#[inline(always)]
fn add_moments<V: Vector>([sum, Wide(squares)]: [Wide<V>; 2], x: V) -> [Wide<V>; 2] {
    // SAFETY: a vector exists only where the processor has its instructions.
    unsafe {
        let x @ Wide([low, high]) = x.widen();
        [sum + x, Wide([V::add_square(squares[0], low), V::add_square(squares[1], high)])]
    }
}

/// Σx and Σx², of the first input.
fn bundle_moments<V: Vector>(bundle: &Bundle<V>) -> impl Iterator<Item = [f64; 2]> {
    let [sums, squares] = bundle.sums(
        [],
        #[inline(always)]
        |sums, [], x, _| add_moments(sums, x),
    );
    sums.into_iter().zip(squares).map(<[f64; 2]>::from)
}

/// # Safety
/// As [`Bundle::map`].
unsafe fn bundle_output<V: Vector>(
    bundle: &Bundle<V>,
    constants: &Constants,
    relu: bool,
    y: &Shared,
) {
    // SAFETY: the caller's promise is the one that `map` needs.
    unsafe {
        with_relu!(relu, RELU => bundle.map(constants.of_output(), y, #[inline(always)] |constants, x, _| {
            passed(RELU, affine(constants, x), constants, x)
        }));
    }
}

/// Σdy and Σdy·(x − mean), of the inputs `dy` and `x`.
fn bundle_gradient_sums<V: Vector>(
    bundle: &Bundle<V>,
    constants: &Constants,
    relu: bool,
) -> [Vec<f32>; 2] {
    with_relu!(relu, RELU => {
        bundle.sums(constants.of_output(), #[inline(always)] |[sum, dot]: [V; 2], constants, dy, x| {
            let ([mean, ..], arriving) = (constants, passed(RELU, dy, constants, x));
            [sum + arriving, dot + arriving * (x - mean)]
        })
    })
}

/// `sums` run over `count` elements a channel.
///
/// # Safety
/// As [`Bundle::map`].
unsafe fn bundle_input_gradient<V: Vector>(
    bundle: &Bundle<V>,
    constants: &Constants,
    relu: bool,
    (sums, count): ([&[f32]; 2], usize),
    dx: &Shared,
) {
    let trend = |channel: usize| {
        let affine = constants.affine(channel, relu);
        affine.trend(sums.map(|sums| sums[channel]), count).into()
    };
    let (levels, slopes): (Vec<f32>, Vec<f32>) = (0..bundle.channels.len()).map(trend).unzip();
    let [means, scales, betas] = constants.of_output();
    let constants = [means, scales, betas, &levels, &slopes];
    // SAFETY: the caller's promise is the one that `map` needs.
    unsafe {
        with_relu!(relu, RELU => bundle.map(constants, dx, #[inline(always)] |constants, dy, x| {
            let [mean, scale, beta, level, slope] = constants;
            let arriving = passed(RELU, dy, [mean, scale, beta], x);
            ((arriving - level) - (x - mean) * slope) * scale
        }));
    }
}

pub fn forward<V: Vector>(
    cpu: &Cpu,
    groups: &Groups,
    eps: f32,
    relu: bool,
    inputs: &[&[f32]],
) -> Result<[Buffer; 4]> {
    let (x, entries) = (inputs[0], groups.samples.len() * groups.channels);
    let lens = [x.len(), entries, entries, entries];
    Batch::in_groups(groups, [x, x]).by_bundle::<V, 4>(cpu, lens, &|bundle, [y, tables @ ..]| {
        let (channels, count) = (&bundle.channels, bundle.planes.samples * groups.size);
        let (means, variances, inverse_stds): (Vec<f32>, Vec<f32>, Vec<f32>) =
            bundle_moments(bundle)
                .map(|sums| <(f32, f32, f32)>::from(channel_statistics(sums, count, eps)))
                .collect();
        let (gammas, betas) = (&inputs[1][channels.clone()], &inputs[2][channels.clone()]);
        // SAFETY: bundles are disjoint.
        unsafe {
            bundle_output(bundle, &Constants::new([&means, &inverse_stds, gammas, betas]), relu, y);
            for (table, values) in tables.iter().zip([means, variances, inverse_stds]) {
                bundle.record(table, &values);
            }
        }
    })
}

pub fn backward<V: Vector>(
    cpu: &Cpu,
    groups: &Groups,
    relu: bool,
    inputs: &[&[f32]],
) -> Result<[Buffer; 3]> {
    let (dy, x, entries) = (inputs[0], inputs[1], groups.samples.len() * groups.channels);
    let (batch, lens) = (Batch::in_groups(groups, [dy, x]), [x.len(), entries, entries]);
    batch.by_bundle::<V, 3>(cpu, lens, &|bundle, [dx, dgamma, dbeta]| {
        let constants = &Constants::of(bundle, &inputs[2..]);
        let [sums, mut dots] = bundle_gradient_sums(bundle, constants, relu);
        let count = bundle.planes.samples * groups.size;
        // SAFETY: bundles are disjoint.
        unsafe {
            bundle_input_gradient(bundle, constants, relu, ([&sums, &dots], count), dx);
            dots.iter_mut()
                .zip(constants.inverse_stds)
                .for_each(|(dot, inverse_std)| *dot *= inverse_std);
            bundle.record(dgamma, &dots);
            bundle.record(dbeta, &sums);
        }
    })
}

pub fn moments<V: Vector>(cpu: &Cpu, planes: Planes, x: &[f32]) -> Result<[Buffer; 1]> {
    Batch::of(&planes, [x, x]).by_bundle::<V, 1>(cpu, [4 * planes.channels], &|bundle, [table]| {
        let halves: Vec<f32> = bundle_moments(bundle).flatten().flat_map(stored).collect();
        // SAFETY: bundles are disjoint.
        unsafe { bundle.record(table, &halves) };
    })
}

pub fn normalize<V: Vector>(
    cpu: &Cpu,
    planes: Planes,
    relu: bool,
    inputs: &[&[f32]],
) -> Result<[Buffer; 1]> {
    let x = inputs[0];
    Batch::of(&planes, [x, x]).by_bundle::<V, 1>(cpu, [x.len()], &|bundle, [y]| {
        // SAFETY: bundles are disjoint.
        unsafe { bundle_output(bundle, &Constants::of(bundle, &inputs[1..]), relu, y) };
    })
}

pub fn gradient_sums<V: Vector>(
    cpu: &Cpu,
    planes: Planes,
    relu: bool,
    inputs: &[&[f32]],
) -> Result<[Buffer; 2]> {
    let batch = Batch::of(&planes, [inputs[0], inputs[1]]);
    batch.by_bundle::<V, 2>(cpu, [planes.channels; 2], &|bundle, tables| {
        let sums = bundle_gradient_sums(bundle, &Constants::of(bundle, &inputs[2..]), relu);
        for (table, sums) in tables.iter().zip(sums) {
            // SAFETY: bundles are disjoint.
            unsafe { bundle.record(table, &sums) };
        }
    })
}

pub fn input_gradient<V: Vector>(
    cpu: &Cpu,
    planes: Planes,
    count: usize,
    relu: bool,
    inputs: &[&[f32]],
) -> Result<[Buffer; 1]> {
    let (dy, x) = (inputs[0], inputs[1]);
    Batch::of(&planes, [dy, x]).by_bundle::<V, 1>(cpu, [x.len()], &|bundle, [dx]| {
        let sums = [inputs[6], inputs[7]].map(|sums| &sums[bundle.channels.clone()]);
        let constants = &Constants::of(bundle, &inputs[2..]);
        // SAFETY: bundles are disjoint.
        unsafe { bundle_input_gradient(bundle, constants, relu, (sums, count), dx) };
    })
}
