//! The host's processor: the portable device's bits, with threads and vector instructions.

mod buffer;
mod channels;
mod context;
mod conv;
mod copy;
mod elementwise;
mod matrix;
mod norm;
mod pointwise;
mod pool;
mod rows;
mod simd;
mod strided;
mod threads;
mod transpose;

use std::sync::Arc;

use crate::device::{Backend, Memory, View};
use crate::kernel::merged_axes;
use crate::{Device, DeviceKind, Error, Kernel, Result, portable};
use buffer::{Buffer, Store};
use context::Cpu;
use simd::{Level, with_vector};

impl Device {
    /// The host's processor, working on the current `rayon` pool.
    pub fn cpu() -> Self {
        Cpu::device(Level::best())
    }

    /// The host's processor once for each set of vector instructions that it has, fastest first.
    pub fn cpu_levels() -> Vec<Self> {
        Level::supported().map(Cpu::device).collect()
    }
}

fn values<'a>(view: &View<'a>) -> Result<&'a [f32]> {
    Ok(&view.memory::<Buffer>()?[view.range.clone()])
}

fn all_values<'a>(views: &[View<'a>]) -> Result<Vec<&'a [f32]>> {
    views.iter().map(values).collect()
}

fn memories(buffers: impl IntoIterator<Item = Buffer>) -> Vec<Memory> {
    buffers.into_iter().map(|buffer| Box::new(buffer) as Memory).collect()
}

impl Cpu {
    fn device(level: Level) -> Device {
        Device(Arc::new(Self { level, store: Store::default() }))
    }

    /// Runs a kernel that does too little work to need a fast version.
    fn run_portable(&self, kernel: &Kernel, inputs: &[&[f32]]) -> Result<Vec<Buffer>> {
        portable::run(kernel, inputs).iter().map(|output| self.store.copy(output)).collect()
    }
}

impl Backend for Cpu {
    fn kind(&self) -> DeviceKind {
        DeviceKind::Cpu
    }

    fn name(&self) -> String {
        format!("cpu ({})", self.level.name())
    }

    fn upload(&self, values: &[f32]) -> Result<Memory> {
        Ok(Box::new(self.store.copy(values)?))
    }

    fn download(&self, view: View) -> Result<Vec<f32>> {
        let (values, mut copy) = (values(&view)?, Vec::new());
        copy.try_reserve_exact(values.len())
            .map_err(|error| Error::Device(format!("out of memory: {error}")))?;
        copy.extend_from_slice(values);
        Ok(copy)
    }

    fn concat(&self, parts: &[View]) -> Result<Memory> {
        Ok(Box::new(copy::concat(self, &all_values(parts)?)?))
    }

    fn launch(&self, kernel: &Kernel, inputs: &[View]) -> Result<Vec<Memory>> {
        let inputs = &all_values(inputs)?[..];
        let (a, b) = (inputs[0], *inputs.get(1).unwrap_or(&inputs[0]));
        let one = |buffer| memories([buffer]);
        match *kernel {
            Kernel::Map { map, .. } => elementwise::map(self, map, a, b).map(one),
            Kernel::Broadcast { map, a: ref of_a, b: ref of_b } => {
                strided::broadcast(self, map, [a, b], [of_a, of_b]).map(one)
            }
            Kernel::Copy { ref shape, ref strides, offset, .. } => {
                strided::copy(self, &a[offset..], &merged_axes(shape, strides)).map(one)
            }
            Kernel::Join { rows, ref parts } => copy::join(self, rows, parts, inputs).map(one),
            Kernel::Take(lookup) => copy::take(self, lookup, a, b).map(one),
            Kernel::TakeBackward(lookup) => copy::take_backward(self, lookup, a, b).map(one),
            Kernel::Softmax { size, empty_rows_zero, .. } => {
                rows::softmax(self, size, empty_rows_zero, a).map(one)
            }
            Kernel::SoftmaxBackward { size, .. } => rows::softmax_backward(self, size, a, b).map(one),
            Kernel::Update { update, .. } => {
                elementwise::update(self, update, inputs).map(memories)
            }
            Kernel::Gather { ref rows, width, .. } => copy::gather(self, a, rows, width).map(one),
            Kernel::Spread { size, .. } => copy::spread(self, a, size).map(one),
            Kernel::ScalePlanes { size, .. } => channels::scale(self, size, a, b).map(one),
            Kernel::Sum(planes) => channels::sum(self, planes, a).map(one),
            Kernel::Dot(planes) => channels::dot(self, planes, a, b).map(one),
            Kernel::Conv { ref conv, .. } if pointwise::suits(conv) => {
                pointwise::forward(self, conv, a, b, inputs.get(2).copied()).map(one)
            }
            Kernel::ConvInputGradient(ref conv) if pointwise::suits(conv) => {
                pointwise::input_gradient(self, conv, a, b).map(one)
            }
            Kernel::ConvWeightGradient(ref conv) if pointwise::suits(conv) => {
                pointwise::weight_gradient(self, conv, a, b).map(one)
            }
            Kernel::Conv { ref conv, .. } => {
                conv::forward(self, conv, a, b, inputs.get(2).copied()).map(one)
            }
            Kernel::ConvInputGradient(ref conv) => conv::input_gradient(self, conv, a, b).map(one),
            Kernel::ConvWeightGradient(ref conv) => {
                conv::weight_gradient(self, conv, a, b).map(one)
            }
            Kernel::MaxPool(ref pool) => pool::forward(self, pool, a).map(memories),
            Kernel::MaxPoolBackward(ref pool) => pool::backward(self, pool, a, b).map(one),
            Kernel::BatchNorm { ref groups, eps, relu } => {
                with_vector!(self.level, V => norm::forward::<V>(self, groups, eps, relu, inputs)).map(memories)
            }
            Kernel::BatchNormBackward { ref groups, relu } => {
                with_vector!(self.level, V => norm::backward::<V>(self, groups, relu, inputs)).map(memories)
            }
            Kernel::Moments(planes) => with_vector!(self.level, V => norm::moments::<V>(self, planes, a)).map(memories),
            Kernel::Normalize { planes, relu } => {
                with_vector!(self.level, V => norm::normalize::<V>(self, planes, relu, inputs)).map(memories)
            }
            Kernel::NormalizeSums { planes, relu } => {
                with_vector!(self.level, V => norm::gradient_sums::<V>(self, planes, relu, inputs)).map(memories)
            }
            Kernel::NormalizeBackward { planes, count, relu } => {
                with_vector!(self.level, V => norm::input_gradient::<V>(self, planes, count, relu, inputs)).map(memories)
            }
            Kernel::CrossEntropy { classes, .. } => rows::cross_entropy(self, classes, inputs).map(memories),
            Kernel::JoinMoments { .. }
            | Kernel::Statistics { .. } => self.run_portable(kernel, inputs).map(memories),
        }
    }

    fn digests(&self, views: &[View]) -> Result<Vec<u64>> {
        elementwise::digests(self, &all_values(views)?)
    }
}
