//! The definition of every kernel: one thread, no vector instructions, and no optimisation.

mod conv;
mod elementwise;
mod layout;
mod loss;
pub(crate) mod norm;
mod pool;
mod softmax;
mod sums;

use std::sync::Arc;

use crate::device::{Backend, Memory, View};
use crate::{Device, DeviceKind, Kernel, Result, digest};
use norm::Affine;

impl Device {
    /// The plain, slow implementation that defines every result.
    pub fn portable() -> Self {
        Self(Arc::new(Portable))
    }
}

struct Portable;

fn values<'a>(view: &View<'a>) -> Result<&'a [f32]> {
    Ok(&view.memory::<Vec<f32>>()?[view.range.clone()])
}

impl Backend for Portable {
    fn kind(&self) -> DeviceKind {
        DeviceKind::Cpu
    }

    fn name(&self) -> String {
        "cpu (portable)".into()
    }

    fn upload(&self, values: &[f32]) -> Result<Memory> {
        Ok(Box::new(values.to_vec()))
    }

    fn download(&self, view: View) -> Result<Vec<f32>> {
        Ok(values(&view)?.to_vec())
    }

    fn concat(&self, parts: &[View]) -> Result<Memory> {
        Ok(Box::new(parts.iter().map(values).collect::<Result<Vec<_>>>()?.concat()))
    }

    fn launch(&self, kernel: &Kernel, inputs: &[View]) -> Result<Vec<Memory>> {
        let inputs = inputs.iter().map(values).collect::<Result<Vec<_>>>()?;
        Ok(run(kernel, &inputs).into_iter().map(|output| Box::new(output) as Memory).collect())
    }

    fn digests(&self, views: &[View]) -> Result<Vec<u64>> {
        views.iter().map(|view| Ok(digest::of_part(values(view)?, 0))).collect()
    }
}

/// The outputs of `kernel` on inputs that fit its signature.
pub(crate) fn run(kernel: &Kernel, inputs: &[&[f32]]) -> Vec<Vec<f32>> {
    let (a, b) = (inputs[0], *inputs.get(1).unwrap_or(&inputs[0]));
    match *kernel {
        Kernel::Map { map, .. } => vec![a.iter().zip(b).map(|(&a, &b)| map.apply(a, b)).collect()],
        Kernel::Broadcast { map, a: ref of_a, b: ref of_b } => {
            vec![layout::broadcast(map, [(a, of_a), (b, of_b)])]
        }
        Kernel::Copy { ref shape, ref strides, offset, .. } => {
            vec![layout::copy(&a[offset..], shape, strides)]
        }
        Kernel::Join { rows, ref parts } => vec![layout::join(rows, parts, inputs)],
        Kernel::Take(lookup) => vec![layout::take(lookup, a, b)],
        Kernel::TakeBackward(lookup) => vec![layout::take_backward(lookup, a, b)],
        Kernel::Softmax { size, empty_rows_zero, .. } => {
            vec![softmax::forward(size, empty_rows_zero, a)]
        }
        Kernel::SoftmaxBackward { size, .. } => vec![softmax::backward(size, a, b)],
        Kernel::Update { update, .. } => elementwise::update(&update, a, b, &inputs[2..]),
        Kernel::Gather { ref rows, width, .. } => vec![elementwise::gather(a, rows, width)],
        Kernel::Spread { planes, size } => {
            vec![(0..planes * size).map(|at| a[at / size]).collect()]
        }
        Kernel::ScalePlanes { size, .. } => {
            vec![(0..a.len()).map(|at| a[at] * b[at / size]).collect()]
        }
        Kernel::Sum(planes) => vec![sums::by_channel(planes, |_, at| a[at])],
        Kernel::Dot(planes) => vec![sums::by_channel(planes, |_, at| a[at] * b[at])],
        Kernel::Conv { conv, .. } => vec![conv::forward(&conv, a, b, inputs.get(2).copied())],
        Kernel::ConvInputGradient(conv) => vec![conv::input_gradient(&conv, a, b)],
        Kernel::ConvWeightGradient(conv) => vec![conv::weight_gradient(&conv, a, b)],
        Kernel::MaxPool(pool) => pool::forward(&pool, a).into(),
        Kernel::MaxPoolBackward(pool) => vec![pool::backward(&pool, a, b)],
        Kernel::CrossEntropy { classes, .. } => {
            loss::cross_entropy(classes, a, b, inputs[2]).into()
        }
        Kernel::BatchNorm { ref groups, eps, relu } => {
            norm::forward(groups, eps, relu, a, b, inputs[2]).into()
        }
        Kernel::BatchNormBackward { ref groups, relu } => {
            norm::backward(groups, relu, a, b, &inputs[2..]).into()
        }
        Kernel::Moments(planes) => vec![norm::moments(planes, a)],
        Kernel::JoinMoments { .. } => vec![norm::join_moments(a, b)],
        Kernel::Statistics { count, eps, .. } => norm::statistics(a, count, eps).into(),
        Kernel::Normalize { planes, relu } => {
            vec![norm::normalize(planes, a, &Affine::each(&inputs[1..], relu))]
        }
        Kernel::NormalizeSums { planes, relu } => {
            norm::gradient_sums(planes, a, b, &Affine::each(&inputs[2..], relu)).into()
        }
        Kernel::NormalizeBackward { planes, count, relu } => {
            let affines = Affine::each(&inputs[2..], relu);
            vec![norm::input_gradient(planes, a, b, &affines, [inputs[6], inputs[7]], count)]
        }
    }
}
