//! GPUs, through the CUDA driver alone.
//!
//! The kernels are the CUDA C in this crate's `cuda/` folder, shipped as the PTX beside it. Each
//! file here that is named after one there works out its launches.

mod arguments;
mod channel;
mod context;
mod conv;
mod digest;
mod driver;
mod elementwise;
mod memory;
mod norm;
mod pool;
mod product;
mod program;
mod tiles;

use std::sync::Arc;

use crate::device::{Backend, Memory, View};
use crate::{Device, DeviceKind, Error, Kernel, Result, Window};
use arguments::Address;
use context::Context;
pub use driver::{Driver, Version};
use memory::Buffer;
use program::Program;

/// Kernels index with 32 bits, and divide numbers below this with one multiplication.
const INDEX_LIMIT: usize = 1 << 31;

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
    let context = Arc::new(context);
    Ok(Device(Arc::new(Gpu { program: Program::load(&context)?, context })))
}

struct Gpu {
    context: Arc<Context>,
    program: Program,
}

impl Gpu {
    /// Room for `len` elements.
    fn allocate(&self, len: usize) -> Result<Buffer> {
        Buffer::new(&self.context, len)
    }

    /// Refuses a size that an index cannot reach.
    fn check_size(&self, size: usize) -> Result<()> {
        if size < INDEX_LIMIT {
            return Ok(());
        }
        let name = self.name();
        Err(Error::Device(format!("{name} takes sizes below 2^31, and this work needs {size}")))
    }

    fn check_window(&self, window: &Window) -> Result<()> {
        (0..2).try_for_each(|axis| {
            let padded = window.input[axis] + 2 * window.padding[axis];
            self.check_size(padded.max(window.stride[axis]))
        })
    }

    fn run(&self, kernel: &Kernel, inputs: &[Address], outputs: &[Address]) -> Result<()> {
        let tensors = &[inputs, outputs].concat()[..];
        match *kernel {
            Kernel::Map { map, len } => elementwise::map(self, map, len, inputs, outputs[0]),
            Kernel::Update { update, len } => {
                elementwise::update(self, update, len, inputs, outputs)
            }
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
            Kernel::CrossEntropy { samples, classes } => {
                let sizes = [samples as u32, classes as u32];
                self.launch_threads(kernel.name(), samples * program::WARP, &[&tensors, &sizes])
            }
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

fn address(view: &View) -> Result<Address> {
    Ok(view.memory::<Buffer>()?.address().add(view.range.start))
}

impl Backend for Gpu {
    fn kind(&self) -> DeviceKind {
        if self.context.name.contains(EMULATOR) { DeviceKind::Emulator } else { DeviceKind::Cuda }
    }

    fn name(&self) -> String {
        self.context.name.clone()
    }

    fn upload(&self, values: &[f32]) -> Result<Memory> {
        Ok(Box::new(Buffer::upload(&self.context, values)?))
    }

    fn download(&self, view: View) -> Result<Vec<f32>> {
        view.memory::<Buffer>()?.download(view.range.start, view.range.len())
    }

    fn concat(&self, parts: &[View]) -> Result<Memory> {
        let whole = self.allocate(parts.iter().map(|part| part.range.len()).sum())?;
        let mut filled = 0;
        for part in parts {
            whole.copy_from(filled, part.memory()?, part.range.clone())?;
            filled += part.range.len();
        }
        Ok(Box::new(whole))
    }

    fn launch(&self, kernel: &Kernel, inputs: &[View]) -> Result<Vec<Memory>> {
        let (input_lens, output_lens) = kernel.signature();
        input_lens.iter().chain(&output_lens).try_for_each(|&len| self.check_size(len))?;
        let outputs = output_lens.iter().map(|&len| self.allocate(len));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        let inputs = inputs.iter().map(address).collect::<Result<Vec<_>>>()?;
        self.run(kernel, &inputs, &outputs.iter().map(Buffer::address).collect::<Vec<_>>())?;
        Ok(outputs.into_iter().map(|output| Box::new(output) as Memory).collect())
    }

    fn digests(&self, views: &[View]) -> Result<Vec<u64>> {
        digest::digests(self, views)
    }
}
