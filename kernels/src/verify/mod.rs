//! Checks that a device gives the same bits as the portable one.

mod case;
mod kernels;
mod layouts;
mod random;
mod shadow;
mod suite;

pub use case::Case;
pub use kernels::names;
pub use shadow::{DivergenceLog, shadowed};
pub use suite::{check_copies, quick_cases, thorough_cases};

use crate::{Device, Divergence, Error, Kernel, Result, Tensor, digest};

fn diverged(device: &Device, kernel: &'static str, divergence: Divergence) -> Error {
    Error::Diverged { device: device.name(), kernel, divergence }
}

/// The first element in which `found` is not `expected`, by these `bits` of each.
fn difference(
    output: &'static str,
    [found, expected]: [&[f32]; 2],
    bits: fn(f32) -> u32,
) -> Option<Divergence> {
    let element = expected.iter().zip(found).position(|(&a, &b)| bits(a) != bits(b))?;
    let (expected, found) = (expected[element], found[element]);
    Some(Divergence::Element { output, element, expected, found })
}

/// Fails unless a kernel's output on its device is what was `expected`.
fn compare(kernel: &Kernel, output: usize, expected: &[f32], found: &Tensor) -> Result<()> {
    // Half of an `f64` may look like a NaN, and then its payload counts.
    let halves = matches!(kernel, Kernel::Moments(_) | Kernel::JoinMoments { .. });
    let bits = if halves { f32::to_bits } else { digest::canonical };
    difference(output_names(kernel)[output], [&found.download()?, expected], bits)
        .map_or(Ok(()), |divergence| Err(diverged(found.device(), kernel.name(), divergence)))
}

/// What a report calls each of a kernel's outputs.
fn output_names(kernel: &Kernel) -> &'static [&'static str] {
    use Kernel::*;
    match kernel {
        Map { .. } | Gather { .. } | Spread { .. } | ScalePlanes { .. } => &["y"],
        Conv { .. } | Normalize { .. } | Softmax { .. } => &["y"],
        Broadcast { .. } | Copy { .. } | Join { .. } | Take(_) => &["y"],
        TakeBackward(_) | SoftmaxBackward { .. } => &["dx"],
        ConvInputGradient(_) | MaxPoolBackward(_) | NormalizeBackward { .. } => &["dx"],
        ConvWeightGradient(_) => &["the weights' gradient"],
        Update { .. } => &["the parameter", "its first slot", "its second slot", "its third slot"],
        Sum(_) | Dot(_) => &["the sums"],
        MaxPool(_) => &["y", "the indices"],
        CrossEntropy { .. } => &["the losses", "the correct predictions", "the logits' gradient"],
        BatchNorm { .. } => &["y", "the means", "the variances", "the inverse deviations"],
        BatchNormBackward { .. } => &["dx", "the weight's gradient", "the bias's gradient"],
        Moments(_) | JoinMoments { .. } => &["the moments"],
        Statistics { .. } => &["the means", "the variances", "the inverse deviations"],
        NormalizeSums { .. } => &["the sums", "the dot products"],
    }
}
