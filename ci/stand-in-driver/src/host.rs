//! Page-locked host memory. A copy from it may run at any time until its stream is waited for.

use crate::order::{Clock, Operation};
use crate::trap::{Result, require};

/// A copy that may not have run yet, and the words that its source must hold until then.
struct Upload {
    done: Clock,
    address: usize,
    words: Vec<u32>,
}

#[derive(Default)]
pub struct HostMemory {
    allocations: Vec<Vec<u32>>,
    uploads: Vec<Upload>,
}

impl HostMemory {
    pub fn allocate(&mut self, words: usize) -> *mut u32 {
        let mut allocation = vec![0; words];
        let start = allocation.as_mut_ptr();
        self.allocations.push(allocation);
        start
    }

    /// The words from `address` to the end of its allocation, if it is page-locked.
    fn at(&self, address: usize) -> Option<&[u32]> {
        self.allocations.iter().find_map(|words| {
            let offset = address.checked_sub(words.as_ptr().addr())? / size_of::<u32>();
            words.get(offset..).filter(|rest| !rest.is_empty())
        })
    }

    pub fn free(&mut self, address: usize) -> Result {
        let before = self.allocations.len();
        self.allocations.retain(|words| words.as_ptr().addr() != address);
        require!(self.allocations.len() < before, Misuse, "{address:#x} was not allocated");
        let in_use = self.uploads.iter().any(|upload| self.at(upload.address).is_none());
        require!(!in_use, Unordered, "host memory is freed while a copy may read it");
        Ok(())
    }

    /// Notes a copy from `words`. False if they are not page-locked.
    pub fn start_upload(&mut self, copy: &Operation, words: &[u32]) -> bool {
        let address = words.as_ptr().addr();
        let locked = self.at(address).is_some();
        if locked {
            self.uploads.push(Upload { done: copy.after.clone(), address, words: words.to_vec() });
        }
        locked
    }

    /// `finished` is what the host has waited for.
    pub fn end_uploads(&mut self, finished: &Clock) -> Result {
        let ended = Vec::from_iter(self.uploads.extract_if(.., |copy| finished.covers(&copy.done)));
        for Upload { address, words, .. } in ended {
            let same = self.at(address).is_some_and(|now| now.starts_with(&words));
            require!(same, Unordered, "host memory is changed while a copy may read it");
        }
        Ok(())
    }
}
