//! Page-locked host memory, through which small uploads go without a wait.
//!
//! A copy from ordinary memory may wait for the stream, and so leave the GPU idle.

use std::ffi::c_void;

use cudarc::driver::{DriverError, result};

/// Room for the labels and tables of many steps.
const BYTES: usize = 1 << 20;

/// It fills from the start, and is empty again each time that its stream has finished.
pub struct Staging {
    start: *mut c_void,
    used: usize,
}

impl Staging {
    /// No memory, and so no room.
    pub const NONE: Self = Self { start: std::ptr::null_mut(), used: BYTES };

    /// A context must be current.
    pub fn allocate() -> Result<Self, DriverError> {
        // SAFETY: `put` writes each byte before anything reads it.
        Ok(Self { start: unsafe { result::malloc_host(BYTES, 0) }?, used: 0 })
    }

    /// A copy of `bytes` that stays as it is until [`clear`](Self::clear), if there is room.
    pub fn put(&mut self, bytes: &[u8]) -> Option<&[u8]> {
        if bytes.len() > BYTES - self.used {
            return None;
        }
        // SAFETY: the range lies in the allocation, after every range that was handed out.
        let copy = unsafe {
            let copy = self.start.cast::<u8>().add(self.used);
            copy.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            std::slice::from_raw_parts(copy, bytes.len())
        };
        self.used += bytes.len();
        Some(copy)
    }

    /// Every copy from it must have ended.
    pub fn clear(&mut self) {
        if !self.start.is_null() {
            self.used = 0;
        }
    }

    /// Its context must be current, and every copy from it must have ended.
    pub fn free(self) -> Result<(), DriverError> {
        // SAFETY: `allocate` made it, and nothing can use it after this.
        if self.start.is_null() { Ok(()) } else { unsafe { result::free_host(self.start) } }
    }
}
