//! One GPU's context, and the one stream that orders all work on it.

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::result::stream::StreamKind;
use cudarc::driver::result::{self, device, event, mem_pool, primary_ctx, stream};
use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::CUevent_flags::CU_EVENT_DISABLE_TIMING;
use cudarc::driver::sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
use cudarc::driver::sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
use cudarc::driver::{DriverError, sys};

use super::driver::{Driver, explain};
use super::staging::Staging;
use crate::{Error, Result};

/// The compute capability that the PTX targets.
const MIN_VERSION: (i32, i32) = (7, 5);

pub struct Context {
    /// As in reports: "cuda:0 (NVIDIA H100 80GB HBM3)".
    pub name: String,
    pub multiprocessors: usize,
    /// Whether the driver keeps a pool of memory, which is taken and freed in the stream's order.
    pub pooled: bool,
    pub handle: sys::CUcontext,
    pub stream: sys::CUstream,
    pub device: sys::CUdevice,
    staging: Mutex<Staging>,
    /// The GPUs that it has copied from.
    peers: Mutex<Vec<sys::CUdevice>>,
}

// SAFETY: the driver's functions are thread-safe, and `call` binds the context to each thread.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub fn open(driver: &Driver, ordinal: usize) -> Result<Self> {
        if ordinal >= driver.devices {
            let known = match driver.devices {
                1 => "cuda:0".into(),
                count => format!("cuda:0 to cuda:{}", count - 1),
            };
            return Err(Error::Device(format!("there is no cuda:{ordinal}, only {known}")));
        }
        let failed =
            |error| Error::Device(format!("cuda:{ordinal} cannot be opened: {}", explain(error)));
        let device = device::get(ordinal as i32).map_err(failed)?;
        let name = format!("cuda:{ordinal} ({})", device::get_name(device).map_err(failed)?);
        // SAFETY: the device is the driver's own.
        let attribute = |which| unsafe { device::get_attribute(device, which) }.map_err(failed);
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        if (major, minor) < MIN_VERSION {
            return Err(Error::Device(format!(
                "{name} is too old: its compute capability is {major}.{minor}, and {}.{} is needed",
                MIN_VERSION.0, MIN_VERSION.1
            )));
        }
        let mut context = Self {
            name,
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?.max(1) as usize,
            pooled: attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
            // SAFETY: the device is the driver's own, and `drop` releases the context.
            handle: unsafe { primary_ctx::retain(device) }.map_err(failed)?,
            stream: std::ptr::null_mut(),
            device,
            staging: Mutex::new(Staging::NONE),
            peers: Mutex::default(),
        };
        context.stream =
            context.call("make a stream", || stream::create(StreamKind::NonBlocking))?;
        *context.staging() = context.call("lock host memory", Staging::allocate)?;
        if context.pooled {
            context.keep_freed_memory()?;
        }
        Ok(context)
    }

    /// By default the pool gives its free memory back at every wait, which is every step.
    fn keep_freed_memory(&self) -> Result<()> {
        let mut threshold = u64::MAX;
        // SAFETY: the pool is the device's own, and this attribute is a 64-bit integer.
        self.call("set up its memory pool", || unsafe {
            let (pool, value) = (device::get_mem_pool(self.device)?, (&raw mut threshold).cast());
            mem_pool::set_attribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, value)
        })
    }

    /// Calls the driver with this context current. `action` completes "cannot …" in an error.
    pub fn call<T>(
        &self,
        action: impl Display,
        call: impl FnOnce() -> std::result::Result<T, DriverError>,
    ) -> Result<T> {
        // SAFETY: the context is retained for as long as `self` lives.
        let outcome = unsafe { result::ctx::set_current(self.handle) }.and_then(|()| call());
        outcome.map_err(|error| {
            let message = format!("{} cannot {action}: {}", self.name, explain(error));
            match error.0 {
                sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::GpuMemory(message),
                _ => Error::Device(message),
            }
        })
    }

    /// Waits for all that the stream was given. This is where a kernel's fault shows.
    pub fn finish(&self) -> Result<()> {
        // Locked first, so that no upload begins between the wait and the clearing.
        let mut staging = self.staging();
        // SAFETY: the stream lives as long as `self`.
        self.call("finish its work", || unsafe { stream::synchronize(self.stream) })?;
        staging.clear();
        Ok(())
    }

    pub fn staging(&self) -> MutexGuard<'_, Staging> {
        self.staging.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether this is the first time that it is asked about that GPU.
    pub fn is_new_peer(&self, other: &Self) -> bool {
        let mut peers = self.peers.lock().unwrap_or_else(PoisonError::into_inner);
        let new = !peers.contains(&other.device);
        peers.extend(new.then_some(other.device));
        new
    }

    /// Marks all that the stream has been given so far.
    pub fn mark(self: &Arc<Self>) -> Result<Mark> {
        let event = self.call("make an event", || event::create(CU_EVENT_DISABLE_TIMING))?;
        let mark = Mark { context: self.clone(), event };
        // SAFETY: the event and the stream are alive, and of this context.
        self.call("record an event", || unsafe { event::record(event, self.stream) })?;
        Ok(mark)
    }

    /// Delays the stream's later work, until another has reached `mark`.
    pub fn follow(&self, mark: &Mark) -> Result<()> {
        // SAFETY: both are alive, and an event may be of another context than the stream.
        self.call("wait for another GPU", || unsafe {
            stream::wait_event(self.stream, mark.event, CU_EVENT_WAIT_DEFAULT)
        })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.stream.is_null() {
            let _ = self.finish();
            let staging = std::mem::replace(&mut *self.staging(), Staging::NONE);
            let _ = self.call("free host memory", || staging.free());
            // SAFETY: whatever used the stream held this context, and is gone.
            let _ = self.call("end its stream", || unsafe { stream::destroy(self.stream) });
        }
        // SAFETY: `open` retained it once.
        let _ = unsafe { primary_ctx::release(self.device) };
    }
}

/// A point in a context's stream.
pub struct Mark {
    pub context: Arc<Context>,
    event: sys::CUevent,
}

// SAFETY: the driver's functions are thread-safe.
unsafe impl Send for Mark {}

impl Drop for Mark {
    fn drop(&mut self) {
        // SAFETY: nothing else holds the event. The driver keeps one that is still awaited.
        let _ = self.context.call("free an event", || unsafe { event::destroy(self.event) });
    }
}
