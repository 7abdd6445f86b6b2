//! The digests of many tensors in one launch. Only a word for each segment leaves the GPU.

use super::Gpu;
use super::arguments::{Address, Argument, mirrored};
use super::gpu::THREADS;
use super::memory::{Buffer, Place};
use crate::Result;
use crate::device::Read;

/// The elements that one block hashes: a multiple of four, so that each segment starts a pair.
const SEGMENT: usize = 16_384;

mirrored! {
    struct Segment {
        tensor: Address,
        begin: u32,
        end: u32,
    }
}

/// The digests of some tensors and the elements of others, in one copy to the host.
pub fn read(gpu: &Gpu, hashed: &[(Place, usize)], copied: &[(Place, usize)]) -> Result<Read> {
    let (mut table, mut owners) = (Vec::new(), Vec::new());
    for (owner, (place, len)) in hashed.iter().enumerate() {
        let (tensor, len) = (place.address(), *len);
        gpu.check_size(len)?;
        for begin in (0..len).step_by(SEGMENT) {
            let end = len.min(begin + SEGMENT);
            Segment { tensor, begin: begin as u32, end: end as u32 }.pack(&mut table);
            owners.push(owner);
        }
    }
    let mut end = 2 * owners.len();
    let results = gpu.allocate(end + copied.iter().map(|(_, len)| len).sum::<usize>())?;
    if !owners.is_empty() {
        let table = Buffer::upload(&gpu.context, &table)?;
        let tensors = [table.address(), results.address()];
        gpu.launch_blocks("digest", owners.len(), THREADS, &[&tensors])?;
    }
    let mut ranges = Vec::new();
    for (place, len) in copied {
        results.copy_from(end, place, *len)?;
        ranges.push(end..end + len);
        end += len;
    }
    let results = results.download(0, end)?;
    let mut digests = vec![0_u64; hashed.len()];
    for (&owner, &sum) in owners.iter().zip(results.as_chunks::<2>().0) {
        digests[owner] = digests[owner].wrapping_add(bytemuck::cast(sum));
    }
    Ok(Read { digests, values: ranges.into_iter().map(|range| results[range].to_vec()).collect() })
}
