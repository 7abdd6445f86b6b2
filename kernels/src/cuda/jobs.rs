//! One launch of an element-wise kernel over many tensors.

use super::Gpu;
use super::arguments::{Address, Argument, mirrored};
use super::gpu::{THREADS, WARP};
use super::memory::Buffer;
use crate::Result;

mirrored! {
    /// The start of every job, as in `jobs.cuh`.
    struct Span {
        first_block: u32,
        len: u32,
    }
}

impl Gpu {
    /// Each job is its number of elements, and the fields that follow its [`Span`].
    pub(super) fn launch_jobs(&self, name: &str, jobs: &[(usize, impl Argument)]) -> Result<()> {
        let Some(longest) = jobs.iter().map(|&(len, _)| len).max() else { return Ok(()) };
        let threads = longest.div_ceil(4).next_multiple_of(WARP).clamp(WARP, THREADS);
        let (mut table, mut blocks) = (Vec::new(), 0);
        for (len, job) in jobs {
            Span { first_block: blocks as u32, len: *len as u32 }.pack(&mut table);
            job.pack(&mut table);
            // A job holds pointers, so C pads it to their size.
            table.resize(table.len().next_multiple_of(2), 0);
            blocks += len.div_ceil(4 * threads).max(1);
        }
        let uploaded =
            (jobs.len() > 1).then(|| Buffer::upload(&self.context, &table)).transpose()?;
        let address = uploaded.as_ref().map_or(Address::NULL, Buffer::address);
        let first = &table[..table.len() / jobs.len()];
        self.launch_blocks(name, blocks, threads, &[&first, &address, &(jobs.len() as u32)])
    }
}
