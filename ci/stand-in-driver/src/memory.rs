//! Device memory, which records its bounds, its owner and what has been written to it.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::order::{Clock, Operation};
use crate::trap::{Kind, Result, require};

/// Each allocation lies in the middle of a slot of addresses that is never used again, and that
/// no 32-bit index can leave.
const SLOT_BITS: u32 = 36;

pub const WORD: usize = 4;

pub struct Allocation {
    pub device: usize,
    base: u64,
    words: Vec<u32>,
    /// The low bits of the tick that wrote each word, or 0.
    written: Vec<u32>,
    writes: Clock,
    uses: Clock,
}

#[derive(Default)]
pub struct Memory {
    allocations: BTreeMap<u64, Allocation>,
    slots: u64,
    /// Bytes in use on each device.
    used: BTreeMap<usize, usize>,
}

impl Memory {
    pub fn used(&self, device: usize) -> usize {
        self.used.get(&device).copied().unwrap_or(0)
    }

    /// `ready` is what has to end before the memory may be used.
    pub fn allocate(&mut self, device: usize, bytes: usize, ready: Clock) -> Result<u64> {
        require!(bytes > 0 && bytes.is_multiple_of(WORD), Misuse, "an allocation of {bytes} bytes");
        self.slots += 1;
        *self.used.entry(device).or_default() += bytes;
        let base = (2 * self.slots + 1) << (SLOT_BITS - 1);
        let (words, written) = (vec![0; bytes / WORD], vec![0; bytes / WORD]);
        let (writes, uses) = (ready.clone(), ready);
        self.allocations
            .insert(self.slots, Allocation { device, base, words, written, writes, uses });
        Ok(base)
    }

    /// `after` is what is certain to have ended by then.
    pub fn free(&mut self, device: usize, address: u64, after: &Clock) -> Result {
        let allocation = self.on(device, address)?;
        require!(address == allocation.base, Misuse, "{address:#x} was not allocated");
        require!(after.covers(&allocation.uses), Unordered, "memory is freed while in use");
        let bytes = allocation.words.len() * WORD;
        *self.used.entry(device).or_default() -= bytes;
        self.allocations.remove(&(address >> SLOT_BITS));
        Ok(())
    }

    /// The allocation that `address` is in or near, which must be on `device`.
    pub fn on(&mut self, device: usize, address: u64) -> Result<&mut Allocation> {
        let allocation = self.allocations.get_mut(&(address >> SLOT_BITS)).ok_or_else(|| {
            Kind::OutOfBounds.because(format_args!("{address:#x} is freed, or was never allocated"))
        })?;
        let owner = allocation.device;
        require!(owner == device, OtherDevice, "device {device} uses memory of device {owner}");
        Ok(allocation)
    }

    /// Like [`on`](Self::on), for an operation that must follow whatever wrote the allocation.
    pub fn open(
        &mut self,
        by: &Operation,
        device: usize,
        address: u64,
        writing: bool,
    ) -> Result<&mut Allocation> {
        let allocation = self.on(device, address)?;
        let ordered = by.after.covers(&allocation.writes);
        require!(ordered, Unordered, "memory is used without waiting for the stream that wrote it");
        allocation.uses.note(by.stream, by.tick);
        if writing {
            allocation.writes.note(by.stream, by.tick);
        }
        Ok(allocation)
    }
}

impl Allocation {
    /// The words at `address`.
    #[inline]
    pub fn span(&self, address: u64, words: usize) -> Result<Range<usize>> {
        let (offset, size) = (address.wrapping_sub(self.base) as i64, self.words.len() * WORD);
        let (start, bytes) = (offset as usize / WORD, words * WORD);
        let inside = offset >= 0 && start + words <= self.words.len();
        require!(inside, OutOfBounds, "{bytes} bytes at {offset} of an allocation of {size}");
        require!(address.is_multiple_of(WORD as u64), Misaligned, "an access at byte {offset}");
        Ok(start..start + words)
    }

    #[inline]
    pub fn read(&self, by: &Operation, address: u64, words: usize) -> Result<&[u32]> {
        let span = self.span(address, words)?;
        for (word, &tick) in span.clone().zip(&self.written[span.clone()]) {
            require!(tick != 0, Unwritten, "word {word} is read, and was never written");
            require!(tick != by.tick as u32, Race, "word {word} is written and read in one launch");
        }
        Ok(&self.words[span])
    }

    /// Tensors never change, so a second write to a word is a race or an overlap.
    #[inline]
    pub fn write(&mut self, by: &Operation, address: u64, values: &[u32]) -> Result {
        for (word, &value) in self.span(address, values.len())?.zip(values) {
            require!(self.written[word] == 0, Race, "word {word} is written twice");
            (self.words[word], self.written[word]) = (value, by.tick as u32);
        }
        Ok(())
    }
}
