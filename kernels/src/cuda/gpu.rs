//! A GPU with the kernels loaded, and how one of them is launched.

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::Arc;

use cudarc::driver::sys;

use super::arguments::Argument;
use super::context::Context;
use super::memory::Buffer;
use super::program::Program;
use crate::{Error, Result, Window};

pub const WARP: usize = 32;

/// The largest block that the kernels are compiled for.
pub const THREADS: usize = 256;

/// Kernels index with 32 bits, and divide numbers below this with one multiplication.
const INDEX_LIMIT: usize = 1 << 31;

/// The keys of `cuLaunchKernel`'s last parameter, from `cuda.h`.
const END: *mut c_void = null_mut();
const BUFFER_POINTER: *mut c_void = without_provenance_mut(1);
const BUFFER_SIZE: *mut c_void = without_provenance_mut(2);

pub struct Gpu {
    pub context: Arc<Context>,
    program: Program,
}

impl Gpu {
    pub fn load(context: Context) -> Result<Self> {
        let context = Arc::new(context);
        Ok(Self { program: Program::load(&context)?, context })
    }

    /// Room for `len` elements.
    pub fn allocate(&self, len: usize) -> Result<Buffer> {
        Buffer::new(&self.context, len)
    }

    /// Refuses a size that an index cannot reach.
    pub fn check_size(&self, size: usize) -> Result<()> {
        if size < INDEX_LIMIT {
            return Ok(());
        }
        let name = &self.context.name;
        Err(Error::Device(format!("{name} takes sizes below 2^31, and this work needs {size}")))
    }

    pub fn check_window(&self, window: &Window) -> Result<()> {
        (0..2).try_for_each(|axis| {
            let padded = window.input[axis] + 2 * window.padding[axis];
            self.check_size(padded.max(window.stride[axis]))
        })
    }

    /// Launches at least `threads` threads, of a kernel that ignores those beyond them.
    pub fn launch_threads(
        &self,
        name: &str,
        threads: usize,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let size = threads.next_multiple_of(WARP).min(THREADS);
        self.launch_blocks(name, threads.div_ceil(size), size, arguments)
    }

    /// Launches a kernel whose threads each take four of `len` elements. Its last parameter is
    /// `len`.
    pub fn launch_fours(&self, name: &str, len: usize, arguments: &[&dyn Argument]) -> Result<()> {
        self.launch_threads(name, len.div_ceil(4), &[&arguments, &(len as u32)])
    }

    /// The arguments are passed as one buffer, so that the stand-in can check their size. A real
    /// driver refuses a size that counts padding after the last.
    pub fn launch_blocks(
        &self,
        name: &str,
        blocks: usize,
        threads: usize,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        self.check_size(blocks * threads)?;
        let mut words = Vec::with_capacity(64);
        arguments.pack(&mut words);
        let mut bytes = size_of_val(&words[..]);
        let mut extra =
            [BUFFER_POINTER, words.as_mut_ptr().cast(), BUFFER_SIZE, (&raw mut bytes).cast(), END];
        let (kernel, stream) = (self.program.kernel(name), self.context.stream);
        let (blocks, threads, extra) = (blocks as u32, threads as u32, extra.as_mut_ptr());
        // SAFETY: the handles are alive, and the driver copies the arguments before it returns.
        self.context.call(format_args!("run kernel {name}"), || unsafe {
            sys::cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, null_mut(), extra)
                .result()
        })
    }
}
