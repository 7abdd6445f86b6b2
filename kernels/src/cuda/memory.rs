//! Memory on a GPU, and copies to it, from it and between two.

use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::Pod;
use cudarc::driver::result;

use super::arguments::{Address, ELEMENT};
use super::context::{Context, Mark};
use crate::{Error, Result};

/// An allocation. It may be dropped while kernels still use it: it is freed in the stream's order.
pub struct Buffer {
    context: Arc<Context>,
    address: Address,
    /// The end of each other stream's last copy from it.
    readers: Mutex<Vec<Mark>>,
}

/// An element of a buffer, which it keeps alive.
pub struct Place {
    buffer: Arc<Buffer>,
    start: usize,
}

impl From<Buffer> for Place {
    fn from(buffer: Buffer) -> Self {
        Self { buffer: Arc::new(buffer), start: 0 }
    }
}

impl Place {
    pub fn add(&self, elements: usize) -> Self {
        Self { buffer: self.buffer.clone(), start: self.start + elements }
    }

    pub fn address(&self) -> Address {
        self.buffer.address.add(self.start)
    }

    pub fn download(&self, len: usize) -> Result<Vec<f32>> {
        self.buffer.download(self.start, len)
    }
}

impl Buffer {
    /// Room for `len` elements, which hold nothing yet.
    pub fn new(context: &Arc<Context>, len: usize) -> Result<Self> {
        // The driver refuses to allocate nothing.
        let bytes = len.max(1).saturating_mul(ELEMENT);
        // SAFETY: the stream is the context's, and the host never reads this memory directly.
        let address = context.call(format_args!("allocate {bytes} bytes"), || unsafe {
            if context.pooled {
                result::malloc_async(context.stream, bytes)
            } else {
                result::malloc_sync(bytes)
            }
        })?;
        Ok(Self { context: context.clone(), address: Address(address), readers: Mutex::default() })
    }

    pub fn upload<T: Pod>(context: &Arc<Context>, values: &[T]) -> Result<Self> {
        let buffer = Self::new(context, size_of_val(values) / ELEMENT)?;
        let bytes: &[u8] = bytemuck::cast_slice(values);
        if bytes.is_empty() {
            return Ok(buffer);
        }
        let mut staging = context.staging();
        let staged = staging.put(bytes);
        // SAFETY: the buffer has the size of the source, which outlives the copy: staged bytes stay
        // until the stream has finished, and for any others the stream is waited for here.
        let copied = context.call("take data from the host", || unsafe {
            result::memcpy_htod_async(buffer.address.0, staged.unwrap_or(bytes), context.stream)
        });
        let must_wait = staged.is_none();
        drop(staging);
        copied?;
        if must_wait {
            context.finish()?;
        }
        Ok(buffer)
    }

    /// The parts, each a place and a length, end to end. They may be on other GPUs.
    pub fn concat(context: &Arc<Context>, parts: &[(Place, usize)]) -> Result<Self> {
        let whole = Self::new(context, parts.iter().map(|(_, len)| len).sum())?;
        let mut filled = 0;
        for (part, len) in parts {
            whole.copy_from(filled, part, *len)?;
            filled += len;
        }
        Ok(whole)
    }

    pub fn address(&self) -> Address {
        self.address
    }

    /// `count` elements that begin at `start`.
    pub fn download(&self, start: usize, count: usize) -> Result<Vec<f32>> {
        let mut values = bytemuck::try_zeroed_vec(count)
            .map_err(|()| Error::Device(format!("the host has no memory for {count} elements")))?;
        if count > 0 {
            let (context, from) = (&self.context, self.address.add(start));
            // SAFETY: any bits are an `f32`, and `values` is not touched until the copy has ended.
            context.call("give data to the host", || unsafe {
                result::memcpy_dtoh_async(&mut values, from.0, context.stream)
            })?;
            context.finish()?;
        }
        Ok(values)
    }

    /// Fills `len` elements from `start` on with those at `from`, which may be on another GPU.
    pub fn copy_from(&self, start: usize, from: &Place, len: usize) -> Result<()> {
        let source = &from.buffer;
        let (here, there) = (&self.context, &source.context);
        let (to, from, bytes) = (self.address.add(start).0, from.address().0, len * ELEMENT);
        if bytes == 0 {
            return Ok(());
        }
        if Arc::ptr_eq(here, there) {
            // SAFETY: both buffers are alive, and one stream orders all use of them.
            return here.call("copy a tensor", || unsafe {
                result::memcpy_dtod_async(to, from, bytes, here.stream)
            });
        }
        here.follow(&there.mark()?)?;
        // SAFETY: the copy follows what wrote the source, and freeing the source follows the copy.
        here.call(format_args!("copy from {}", there.name), || unsafe {
            result::memcpy_peer_async(here.handle, to, there.handle, from, bytes, here.stream)
        })?;
        // Marked under the lock, so that no thread replaces a mark with an earlier one.
        let mut readers = source.readers.lock().unwrap_or_else(PoisonError::into_inner);
        let copied = here.mark()?;
        readers.retain(|earlier| !Arc::ptr_eq(&earlier.context, here));
        readers.push(copied);
        Ok(())
    }

    fn free(&mut self) -> Result<()> {
        let (context, address) = (&self.context, self.address.0);
        let readers = self.readers.get_mut().unwrap_or_else(PoisonError::into_inner);
        readers.iter().try_for_each(|copied| context.follow(copied))?;
        if context.pooled {
            // SAFETY: the stream frees it after all that was given to it or that it follows.
            context.call("free memory", || unsafe { result::free_async(address, context.stream) })
        } else {
            context.finish()?;
            // SAFETY: all that used it has ended.
            context.call("free memory", || unsafe { result::free_sync(address) })
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // A GPU that has failed says so again at its next call.
        let _ = self.free();
    }
}
