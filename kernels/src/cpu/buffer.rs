//! Memory for tensors and scratch work.
//!
//! Fresh pages cost more than most kernels that fill them, and a training step asks for the same
//! sizes as the step before. So large blocks are kept for reuse, up to a bound.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memmap2::MmapMut;

use crate::{Error, Result};

/// Elements in a cache line, on which every buffer begins.
pub const LINE: usize = 16;
/// The minimum number of elements worth keeping. The allocator is fast for smaller blocks.
const MIN_CACHED: usize = 8 << 10;
/// The minimum number of elements that are mapped from the system: one huge page.
const MIN_MAPPED: usize = 512 << 10;
/// Blocks in use and idle together exceed the peak use by at most 1 / `SLACK` of it.
const SLACK: usize = 4;

enum Block {
    Heap(Vec<f32>),
    Mapped(MmapMut),
}

impl Block {
    fn new(len: usize) -> Option<Self> {
        if len < MIN_MAPPED {
            return bytemuck::try_zeroed_vec(len + LINE - 1).ok().map(Self::Heap);
        }
        let map = MmapMut::map_anon(len.checked_mul(size_of::<f32>())?).ok()?;
        // If this fails, the memory is only slower.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Some(Self::Mapped(map))
    }
}

/// How many elements of `values` lie before a cache line begins.
fn lead(values: &[f32]) -> usize {
    (values.as_ptr().addr() / size_of::<f32>()).wrapping_neg() % LINE
}

/// The blocks that a device keeps. Clones are the same store.
#[derive(Clone, Default)]
pub struct Store(Arc<Mutex<Cache>>);

/// Counts are in elements.
#[derive(Default)]
struct Cache {
    /// By capacity; the last of each list was used last, and is the likeliest to be in the cache.
    blocks: BTreeMap<usize, Vec<Block>>,
    idle: usize,
    used: usize,
    peak_used: usize,
}

impl Cache {
    /// The smallest idle block with a capacity in `wanted`, and that capacity.
    fn take(&mut self, wanted: impl std::ops::RangeBounds<usize>) -> Option<(Block, usize)> {
        let (&capacity, blocks) = self.blocks.range_mut(wanted).next()?;
        let block = blocks.pop()?;
        if blocks.is_empty() {
            self.blocks.remove(&capacity);
        }
        self.idle -= capacity;
        Some((block, capacity))
    }

    /// How much may stay idle beside a new block of `len` elements.
    fn allowed_idle(&self, len: usize) -> usize {
        let used = self.used.saturating_add(len);
        let limit = self.peak_used.max(used);
        limit - used + limit / SLACK
    }

    /// An idle block for `len` elements. A much larger one is better than freeing it for a new one.
    fn reuse(&mut self, len: usize) -> Option<(Block, usize)> {
        let spare = if self.idle > self.allowed_idle(len) { len } else { len / SLACK };
        self.take(len..=len.saturating_add(spare))
    }

    /// Frees idle blocks until `len` more elements fit within the bound.
    fn make_room(&mut self, len: usize) {
        let allowed = self.allowed_idle(len);
        while self.idle > allowed {
            let largest = self.blocks.last_key_value().map_or(0, |(&capacity, _)| capacity);
            self.take(largest.min(self.idle - allowed)..);
        }
    }
}

impl Store {
    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `len` elements, which hold whatever their last user left.
    pub fn buffer(&self, len: usize) -> Result<Buffer> {
        let out_of_memory = || {
            let mebibytes = len.div_ceil((1 << 20) / size_of::<f32>());
            Error::Device(format!("out of memory: the system refused another {mebibytes} MiB"))
        };
        if len < MIN_CACHED {
            return Ok(Buffer {
                block: Block::new(len).ok_or_else(out_of_memory)?,
                len,
                home: None,
            });
        }
        let mut cache = self.cache();
        let (block, capacity) = match cache.reuse(len) {
            Some(found) => found,
            None => {
                cache.make_room(len);
                let block = Block::new(len).or_else(|| {
                    while cache.take(..).is_some() {}
                    Block::new(len)
                });
                (block.ok_or_else(out_of_memory)?, len)
            }
        };
        cache.used += capacity;
        cache.peak_used = cache.peak_used.max(cache.used);
        Ok(Buffer { block, len, home: Some((self.clone(), capacity)) })
    }

    /// A [`buffer`](Self::buffer) of each length.
    pub fn buffers<const N: usize>(&self, lens: [usize; N]) -> Result<[Buffer; N]> {
        let mut buffers =
            [const { Buffer { block: Block::Heap(Vec::new()), len: 0, home: None } }; N];
        for (buffer, len) in buffers.iter_mut().zip(lens) {
            *buffer = self.buffer(len)?;
        }
        Ok(buffers)
    }

    /// A copy of `values`.
    pub fn copy(&self, values: &[f32]) -> Result<Buffer> {
        let mut buffer = self.buffer(values.len())?;
        buffer.copy_from_slice(values);
        Ok(buffer)
    }
}

/// Elements that begin on a cache line.
pub struct Buffer {
    block: Block,
    len: usize,
    /// The store to which the block returns, and its capacity.
    home: Option<(Store, usize)>,
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        match &self.block {
            Block::Heap(values) => &values[lead(values)..][..self.len],
            Block::Mapped(bytes) => &bytemuck::cast_slice(bytes)[..self.len],
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        match &mut self.block {
            Block::Heap(values) => {
                let lead = lead(values);
                &mut values[lead..][..self.len]
            }
            Block::Mapped(bytes) => &mut bytemuck::cast_slice_mut(bytes)[..self.len],
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some((store, capacity)) = self.home.take() {
            let block = std::mem::replace(&mut self.block, Block::Heap(Vec::new()));
            let mut cache = store.cache();
            cache.used -= capacity;
            cache.idle += capacity;
            cache.blocks.entry(capacity).or_default().push(block);
        }
    }
}

/// Memory that one thread keeps between its jobs.
#[derive(Default)]
pub struct Scratch(Option<Buffer>);

impl Scratch {
    /// At least `len` elements, which hold whatever their last user left.
    pub fn get(&mut self, store: &Store, len: usize) -> Result<&mut [f32]> {
        let kept = self.0.take().filter(|kept| kept.len() >= len);
        Ok(self.0.insert(kept.map_or_else(|| store.buffer(len), Ok)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_begin_on_a_cache_line() {
        let store = Store::default();
        for len in [1, 100, MIN_CACHED, MIN_MAPPED + 1] {
            let buffer = store.buffer(len).unwrap();
            assert_eq!((buffer.len(), buffer.as_ptr().addr() % 64), (len, 0));
        }
    }

    #[test]
    fn a_block_is_used_again() {
        let store = Store::default();
        store.buffer(MIN_CACHED).unwrap()[0] = 7.0;
        assert_eq!(store.buffer(MIN_CACHED).unwrap()[0], 7.0);
    }

    #[test]
    fn a_larger_block_is_used_rather_than_freed() {
        let store = Store::default();
        store.buffer(2 * MIN_CACHED).unwrap()[0] = 7.0;
        assert_eq!(store.buffer(MIN_CACHED).unwrap()[0], 7.0);
    }

    #[test]
    fn idle_blocks_stay_within_the_bound() {
        let store = Store::default();
        for len in (1..40).map(|step| MIN_CACHED * (1 + step * 7 % 40)) {
            let _buffer = store.buffer(len).unwrap();
            let cache = store.cache();
            assert!(cache.used + cache.idle <= cache.peak_used + cache.peak_used / SLACK);
        }
    }

    #[test]
    fn out_of_memory_is_an_error() {
        let error = Store::default().buffer(usize::MAX / 8).err().unwrap();
        assert!(error.to_string().starts_with("out of memory"));
    }
}
