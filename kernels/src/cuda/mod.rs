//! GPUs, through the CUDA driver alone.
//!
//! The kernels are the CUDA C in this crate's `cuda/` folder, shipped as the PTX beside it. Each
//! file here that is named after one there prepares its launches.
//!
//! Each GPU has one stream, and memory comes from the driver's stream-ordered pool where there is
//! one. The host waits once for each GPU, at the end of a step, for the losses and the digests
//! together. Gradient clipping, a gradient scaler, weight norm and uploads that do not fit the
//! page-locked memory (large dropout masks) add waits. So does a driver with no pool, which must
//! wait before it frees memory. Smaller images add copies between GPUs, since more leaves of a sum
//! then cross them.

mod arguments;
mod channel;
mod context;
mod conv;
mod deferred;
mod digest;
mod driver;
mod elementwise;
mod gpu;
mod jobs;
mod layout;
mod memory;
mod norm;
mod peers;
mod pool;
mod product;
mod program;
mod staging;
mod tiles;

use crate::device::{Backend, Memory, Read, View};
use crate::kernel::merged_axes;
use crate::{Device, DeviceKind, Kernel, Planes, Result};
use arguments::Address;
use context::Context;
use deferred::{Part, Queue, Value, Work, places};
pub use driver::{Driver, Version};
use elementwise::Function;
use gpu::Gpu;
use memory::Buffer;

/// What the stand-in driver calls its devices.
const EMULATOR: &str = "emulator";

impl Driver {
    /// The GPU with this number, with the kernels loaded. Each call makes a stream of its own.
    pub fn open(&self, ordinal: usize) -> Result<Device> {
        load(Context::open(self, ordinal)?)
    }

    /// The same GPU, with its work cut as for one multiprocessor. Small tensors then take the paths
    /// that otherwise only large ones do, so a quick check can reach them.
    pub fn open_narrow(&self, ordinal: usize) -> Result<Device> {
        let mut context = Context::open(self, ordinal)?;
        context.multiprocessors = 1;
        load(context)
    }
}

fn load(context: Context) -> Result<Device> {
    Ok(Device(Queue::new(Gpu::load(context)?)))
}

impl Gpu {
    fn run(&self, kernel: &Kernel, inputs: &[Address], outputs: &[Address]) -> Result<()> {
        let tensors = &[inputs, outputs].concat()[..];
        // A warp takes each row.
        let by_row = |rows: usize, rest: &[u32]| {
            self.launch_threads(kernel.name(), rows * gpu::WARP, &[&tensors, &(rows as u32), &rest])
        };
        match *kernel {
            Kernel::Map { .. } | Kernel::Update { .. } => unreachable!("these are deferred"),
            Kernel::Broadcast { map, ref a, ref b } => {
                layout::broadcast(self, map, [a, b], tensors)
            }
            Kernel::Copy { ref shape, ref strides, offset, .. } => {
                layout::copy(self, &merged_axes(shape, strides), inputs[0].add(offset), outputs[0])
            }
            Kernel::Join { rows, ref parts } => layout::join(self, rows, parts, inputs, outputs[0]),
            Kernel::Take(lookup) => layout::take(self, lookup, tensors),
            Kernel::TakeBackward(lookup) => layout::take_backward(self, lookup, tensors),
            Kernel::Softmax { rows, size, empty_rows_zero } => {
                by_row(rows, &[size as u32, empty_rows_zero.into()])
            }
            Kernel::SoftmaxBackward { rows, size } => by_row(rows, &[size as u32]),
            Kernel::Gather { ref rows, width, .. } => {
                elementwise::gather(self, rows, width, tensors)
            }
            Kernel::Spread { planes, size } | Kernel::ScalePlanes { planes, size } => {
                elementwise::by_plane(self, kernel.name(), planes, size, tensors)
            }
            Kernel::Sum(planes) | Kernel::Dot(planes) => {
                channel::sum(self, kernel.name(), planes, inputs, outputs[0])
            }
            Kernel::Conv { ref conv, .. } => conv::forward(self, conv, inputs, outputs[0]),
            Kernel::ConvInputGradient(ref conv) => {
                conv::input_gradient(self, conv, inputs, outputs[0])
            }
            Kernel::ConvWeightGradient(ref conv) => {
                conv::weight_gradient(self, conv, inputs, outputs[0])
            }
            Kernel::MaxPool(ref pool) => pool::forward(self, pool, tensors),
            Kernel::MaxPoolBackward(ref pool) => pool::backward(self, pool, tensors),
            Kernel::CrossEntropy { samples, classes } => by_row(samples, &[classes as u32]),
            Kernel::BatchNorm { ref groups, eps, relu } => {
                norm::forward(self, groups, eps, relu, tensors)
            }
            Kernel::BatchNormBackward { ref groups, relu } => {
                norm::backward(self, groups, relu, tensors)
            }
            Kernel::Moments(planes) => norm::moments(self, planes, tensors),
            Kernel::JoinMoments { channels } => norm::join_moments(self, channels, tensors),
            Kernel::Statistics { channels, count, eps } => {
                norm::statistics(self, channels, count, eps, tensors)
            }
            Kernel::Normalize { planes, relu } => norm::normalize(self, planes, relu, tensors),
            Kernel::NormalizeSums { planes, relu } => {
                norm::gradient_sums(self, planes, relu, tensors)
            }
            Kernel::NormalizeBackward { planes, count, relu } => {
                norm::input_gradient(self, planes, count, relu, tensors)
            }
        }
    }
}

/// The kernel as element-wise work, which can share a launch with other such work.
fn deferrable(kernel: &Kernel) -> Option<Work> {
    match *kernel {
        Kernel::Map { map, .. } => Some(Work::Map(map.into())),
        Kernel::Update { update, .. } => Some(Work::Update(update)),
        Kernel::Sum(Planes { samples: 1, size: 1, .. }) => Some(Work::Map(Function::PLUS_ZERO)),
        _ => None,
    }
}

impl Backend for Queue {
    fn kind(&self) -> DeviceKind {
        if self.gpu.context.name.contains(EMULATOR) {
            DeviceKind::Emulator
        } else {
            DeviceKind::Cuda
        }
    }

    fn name(&self) -> String {
        self.gpu.context.name.clone()
    }

    fn upload(&self, values: &[f32]) -> Result<Memory> {
        Ok(Box::new(Value::ready(self, Buffer::upload(&self.gpu.context, values)?)))
    }

    fn download(&self, view: View) -> Result<Vec<f32>> {
        let (place, len) = places(&Part::of(&[view])?)?.remove(0);
        place.download(len)
    }

    fn concat(&self, parts: &[View]) -> Result<Memory> {
        Ok(Box::new(self.concat_parts(Part::of(parts)?)?))
    }

    fn launch(&self, kernel: &Kernel, inputs: &[View]) -> Result<Vec<Memory>> {
        let (input_lens, output_lens) = kernel.signature();
        input_lens.iter().chain(&output_lens).try_for_each(|&len| self.gpu.check_size(len))?;
        let inputs = Part::of(inputs)?;
        let outputs = if let Some(work) = deferrable(kernel) {
            self.defer(work, inputs, output_lens.len())?
        } else {
            let inputs = Vec::from_iter(places(&inputs)?.iter().map(|(place, _)| place.address()));
            let outputs = output_lens.iter().map(|&len| self.gpu.allocate(len));
            let outputs = outputs.collect::<Result<Vec<_>>>()?;
            self.gpu.run(
                kernel,
                &inputs,
                &outputs.iter().map(Buffer::address).collect::<Vec<_>>(),
            )?;
            outputs.into_iter().map(|output| Value::ready(self, output)).collect()
        };
        Ok(outputs.into_iter().map(|output| Box::new(output) as Memory).collect())
    }

    fn digests(&self, views: &[View]) -> Result<Vec<u64>> {
        Ok(self.read(views, &[])?.digests)
    }

    fn read(&self, hashed: &[View], copied: &[View]) -> Result<Read> {
        let places = places(&Part::of(&[hashed, copied].concat())?)?;
        let (hashed, copied) = places.split_at(hashed.len());
        digest::read(&self.gpu, hashed, copied)
    }
}
