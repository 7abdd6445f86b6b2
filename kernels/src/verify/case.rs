//! One kernel and its inputs, to be run on a device and on the portable one.

use std::sync::OnceLock;

use super::kernels::GENERATORS;
use super::random::{Distribution, Random};
use super::{compare, diverged};
use crate::portable::{self, norm};
use crate::{Device, Divergence, Kernel, Result, Tensor, digest};

/// A kernel with valid inputs. Each follows from its seed alone.
#[derive(Clone)]
pub struct Case {
    kernel: Kernel,
    distribution: Distribution,
    inputs: Vec<Vec<f32>>,
    /// How far into its allocation each input begins.
    offsets: Vec<usize>,
    /// Whether an element-wise kernel runs beside others.
    with_others: bool,
    /// The portable outputs, computed once for all devices.
    expected: OnceLock<Vec<Vec<f32>>>,
}

impl Case {
    /// A case of any kernel.
    pub fn random(seed: u64) -> Self {
        let mut rng = Random::new(seed, 0);
        let (_, generate) = rng.pick(&GENERATORS);
        Self::of(generate(&mut rng), seed)
    }

    /// A case of the kernel with one of the [`names`](super::names).
    pub fn named(name: &str, seed: u64) -> Option<Self> {
        let (_, generate) = GENERATORS.iter().find(|(known, _)| *known == name)?;
        Some(Self::of(generate(&mut Random::new(seed, 0)), seed))
    }

    /// A case of this very kernel.
    pub fn of(kernel: Kernel, seed: u64) -> Self {
        let mut rng = Random::new(seed, 1);
        let distribution = rng.distribution();
        Self::drawn(kernel, distribution, rng, seed % 2 == 1)
    }

    /// A case of this very kernel, with values of every kind.
    pub(super) fn mixed(kernel: Kernel, seed: u64) -> Self {
        Self::drawn(kernel, Distribution::Mixed, Random::new(seed, 1), false)
    }

    fn drawn(
        kernel: Kernel,
        distribution: Distribution,
        mut rng: Random,
        with_others: bool,
    ) -> Self {
        let (lengths, _) = kernel.signature();
        let mut inputs: Vec<_> = lengths.iter().map(|&len| rng.values(distribution, len)).collect();
        make_valid(&kernel, &mut inputs, &mut rng);
        let sliced = rng.one_in(3);
        let offsets = lengths.iter().map(|_| if sliced { rng.within(0..=5) } else { 0 }).collect();
        Self { kernel, distribution, inputs, offsets, with_others, expected: OnceLock::new() }
    }

    /// What it runs.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// Its inputs on `device`. A slice lies between NaNs, so that a read past its ends changes the
    /// result.
    pub fn upload(&self, device: &Device) -> Result<Vec<Tensor>> {
        let upload = |(values, &offset): (&Vec<f32>, &usize)| {
            let margin = vec![f32::NAN; offset];
            let whole = device.upload(&[&margin[..], values, &margin].concat())?;
            Ok(whole.slice(offset..offset + values.len()))
        };
        self.inputs.iter().zip(&self.offsets).map(upload).collect()
    }

    /// Runs it on `device`.
    ///
    /// # Errors
    /// [`Diverged`](crate::Error::Diverged) where an output or a digest is not the portable device's.
    pub fn check(&self, device: &Device) -> Result<()> {
        let inputs = self.upload(device)?;
        let outputs = device.launch(&self.kernel, &inputs.iter().collect::<Vec<_>>())?;
        let prefixes = self.launch_on_prefixes(device, &inputs)?;
        let values: Vec<&[f32]> = self.inputs.iter().map(Vec::as_slice).collect();
        let expected = self.expected.get_or_init(|| portable::run(&self.kernel, &values));
        for outputs in [&outputs].into_iter().chain(&prefixes) {
            for (output, (expected, found)) in expected.iter().zip(outputs).enumerate() {
                compare(&self.kernel, output, &expected[..found.len()], found)?;
            }
        }
        let pairs = || inputs.iter().chain(&outputs).zip(self.inputs.iter().chain(expected));
        Tensor::prepare_digests(pairs().map(|(tensor, _)| tensor))?;
        for (tensor, values) in pairs() {
            if tensor.digest()? != digest::of_part(values, 0) {
                return Err(diverged(device, "digest", Divergence::Digest { len: values.len() }));
            }
        }
        Ok(())
    }

    /// For half the element-wise cases, the outputs for the first few elements, and for the first
    /// third. A GPU runs these in one launch with the case itself.
    fn launch_on_prefixes(&self, device: &Device, inputs: &[Tensor]) -> Result<Vec<Vec<Tensor>>> {
        let whole = inputs[0].len();
        let launch = |len: usize| {
            let kernel = match self.kernel {
                Kernel::Map { map, .. } => Kernel::Map { map, len },
                Kernel::Update { update, .. } => Kernel::Update { update, len },
                _ => return None,
            };
            let inputs = Vec::from_iter(inputs.iter().map(|input| input.slice(0..len)));
            self.with_others.then(|| device.launch(&kernel, &Vec::from_iter(&inputs)))
        };
        [whole.min(3), whole.div_ceil(3)].into_iter().filter_map(launch).collect()
    }
}

/// Makes moments and most labels and indices valid, and keeps most square roots real.
fn make_valid(kernel: &Kernel, inputs: &mut [Vec<f32>], rng: &mut Random) {
    match *kernel {
        Kernel::CrossEntropy { classes, .. } => to_indices(&mut inputs[1], classes, rng),
        Kernel::Take(lookup) | Kernel::TakeBackward(lookup) => {
            to_indices(&mut inputs[1], lookup.size, rng);
        }
        Kernel::MaxPoolBackward(pool) => {
            inputs[1].fill_with(|| rng.within(0..=pool.window.taps() - 1) as f32);
        }
        Kernel::Softmax { size, .. } if rng.one_in(2) => {
            // As in attention, a row is masked from some place on.
            for row in inputs[0].chunks_mut(size) {
                row[rng.size(size + 1) - 1..].fill(f32::NEG_INFINITY);
            }
        }
        Kernel::JoinMoments { .. } => inputs.iter_mut().for_each(|input| to_moments(input, 77)),
        Kernel::Statistics { count, .. } => to_moments(&mut inputs[0], count),
        Kernel::Update { .. } if !rng.one_in(4) => {
            inputs[2..].iter_mut().flatten().for_each(|slot| *slot = slot.abs());
        }
        _ => {}
    }
}

/// Indices below `size`. Half the cases also have some that are at the edge, or are not valid.
fn to_indices(values: &mut [f32], size: usize, rng: &mut Random) {
    let odd = [-0.0, -1.0, 0.5, size as f32, 4_294_967_296.0, f32::INFINITY, f32::NAN];
    let any_odd = rng.one_in(2);
    values.fill_with(|| match any_odd && rng.one_in(5) {
        true => rng.pick(&odd),
        false => rng.within(0..=size - 1) as f32,
    });
}

/// Reads each channel's elements as a mean and a variance, and puts their moments in their place.
fn to_moments(values: &mut [f32], count: usize) {
    for channel in values.as_chunks_mut::<4>().0 {
        let (mean, variance) = (f64::from(channel[0]), f64::from(channel[1]) + 1.0);
        let moments = [mean, mean * mean + variance].map(|moment| moment * count as f64);
        channel.copy_from_slice(moments.map(norm::stored).as_flattened());
    }
}

impl std::fmt::Debug for Case {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { kernel, distribution, offsets, .. } = self;
        write!(formatter, "{kernel:?} on {distribution:?} values at offsets {offsets:?}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verify::names;

    #[test]
    fn every_kernel_has_valid_cases() {
        for name in names() {
            for seed in 0..20 {
                let case = Case::named(name, seed).unwrap();
                assert_eq!(case.kernel().name(), name);
                case.check(&Device::portable()).unwrap();
            }
        }
    }

    #[test]
    fn the_sign_of_zero_counts_and_a_nans_payload_does_not() {
        let kernel = Kernel::Spread { planes: 1, size: 2 };
        let other_nan = f32::from_bits(0xffc0_0001);
        let found = Device::portable().upload(&[other_nan, -0.0]).unwrap();
        let error = compare(&kernel, 0, &[f32::NAN, 0.0], &found).unwrap_err();
        assert!(error.to_string().contains("element 1 of y is -0e0 (0x80000000)"), "{error}");
        assert!(compare(&Kernel::JoinMoments { channels: 1 }, 0, &[f32::NAN], &found).is_err());
    }
}
