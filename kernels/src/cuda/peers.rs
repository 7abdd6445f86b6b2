//! Copies between GPUs: many tensors in one bucket, and straight across where the GPUs allow it.
//!
//! Elsewhere they go through the host. Events order them.

use cudarc::driver::result::device;
use cudarc::driver::sys::{self, CUresult};

use super::Gpu;
use super::context::Context;
use super::memory::{Buffer, Place};
use crate::Result;

/// Copies tensors, each a place and a length, from `there` to `here` in one transfer.
pub fn fetch(here: &Gpu, there: &Gpu, tensors: &[(Place, usize)]) -> Result<Vec<Place>> {
    if here.context.is_new_peer(&there.context) {
        give_access(&here.context, &there.context)?;
    }
    if let [_] = tensors {
        return Ok(vec![Buffer::concat(&here.context, tensors)?.into()]);
    }
    // Each tensor starts at a multiple of four elements, as one with its own allocation does.
    let mut total = 0;
    let starts = tensors.iter().map(|(_, len)| {
        let end = total + len.next_multiple_of(4);
        std::mem::replace(&mut total, end)
    });
    let starts: Vec<usize> = starts.collect();
    let bucket = Place::from(there.allocate(total)?);
    let job = |((tensor, len), &start): (&(Place, usize), &usize)| {
        (*len, [tensor.address(), bucket.address().add(start)])
    };
    there.launch_jobs("pack", &Vec::from_iter(tensors.iter().zip(&starts).map(job)))?;
    let arrived = Place::from(Buffer::concat(&here.context, &[(bucket, total)])?);
    Ok(starts.into_iter().map(|start| arrived.add(start)).collect())
}

/// Lets `reader` reach the memory of `owner`, if the hardware can. Where it cannot, the driver
/// takes copies through the host.
fn give_access(reader: &Context, owner: &Context) -> Result<()> {
    if reader.device == owner.device {
        return Ok(());
    }
    let action = format!("get access to {}", owner.name);
    // SAFETY: the devices, the context and the pool are the driver's own, and each pointer is to
    // one live value.
    reader.call(action, || unsafe {
        let mut possible = 0;
        sys::cuDeviceCanAccessPeer(&mut possible, reader.device, owner.device).result()?;
        if possible == 0 {
            return Ok(());
        }
        match sys::cuCtxEnablePeerAccess(owner.handle, 0) {
            CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED => {}
            // Without NVSwitch, a GPU has at most eight peers.
            CUresult::CUDA_ERROR_TOO_MANY_PEERS => return Ok(()),
            outcome => outcome.result()?,
        }
        if !owner.pooled {
            return Ok(());
        }
        // Access to a context does not cover the memory of its pool.
        let type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        let access = sys::CUmemAccessDesc {
            location: sys::CUmemLocation { type_, id: reader.device },
            flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        sys::cuMemPoolSetAccess(device::get_mem_pool(owner.device)?, &access, 1).result()
    })
}
