//! Finding the driver, and saying why a call to it failed.

use std::fmt::{self, Display};

use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{DriverError, result};

use crate::{Error, Result};

/// The PTX is of this release, and an older driver cannot compile it.
const MIN_VERSION: Version = Version(12_000);

/// The newest release of CUDA that a driver supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(i32);

impl Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.0 / 1000, self.0 % 1000 / 10)
    }
}

/// A CUDA driver that is new enough, and has at least one GPU.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Driver {
    /// What it supports.
    pub version: Version,
    /// How many GPUs it shows.
    pub devices: usize,
}

impl Driver {
    /// Whether there is a driver's library. It is not started, which can take a second.
    pub fn is_installed() -> bool {
        // SAFETY: this only loads the library. Any other call would panic if it were absent.
        unsafe { sys::is_culib_present() }
    }

    /// Loads the driver. Returns `None` if none is installed, and an error if it cannot be used.
    pub fn find() -> Result<Option<Self>> {
        if !Self::is_installed() {
            return Ok(None);
        }
        let unusable =
            |error| Error::Device(format!("the NVIDIA driver does not start: {}", explain(error)));
        // The version comes first: an old driver lacks functions, and cudarc panics on those.
        let mut version = Version(0);
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cuDriverGetVersion(&mut version.0) }.result().map_err(unusable)?;
        if version < MIN_VERSION {
            return Err(Error::Device(format!(
                "the NVIDIA driver is too old: it supports CUDA {version}, and {MIN_VERSION} is needed \
                 (driver 525 or newer)"
            )));
        }
        match result::init().and_then(|()| result::device::get_count()) {
            Ok(0) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => Err(Error::Device(
                "the NVIDIA driver shows no GPU (is CUDA_VISIBLE_DEVICES hiding it?)".into(),
            )),
            Ok(devices) => Ok(Some(Self { version, devices: devices as usize })),
            Err(error) => Err(unusable(error)),
        }
    }
}

/// The driver's message for an error, and its number.
pub fn explain(error: DriverError) -> String {
    let words = match error.0 {
        // A stub has no messages.
        CUresult::CUDA_ERROR_STUB_LIBRARY => "the library found is the toolkit's stub".into(),
        _ => error.error_string().map_or("unknown error".into(), |words| words.to_string_lossy()),
    };
    format!("{words} (CUDA error {})", error.0 as u32)
}
