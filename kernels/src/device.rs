//! A device, and what each back end must provide.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use crate::{Error, Kernel, Result};

/// An allocation, of a type that only its back end knows.
pub(crate) type Memory = Box<dyn Any + Send + Sync>;

/// Some elements of an allocation. They may begin at any element, aligned or not.
#[derive(Clone)]
pub(crate) struct View<'a> {
    pub memory: &'a Memory,
    pub range: Range<usize>,
}

impl<'a> View<'a> {
    /// The allocation as its back end's own type.
    pub fn memory<T: Any>(&self) -> Result<&'a T> {
        self.memory
            .downcast_ref()
            .ok_or_else(|| Error::Device("a tensor was given to another kind of device".into()))
    }
}

/// Everything that a device must do. Memory never changes after the call that made it, though a
/// back end may delay the work, and its errors, until a result is needed.
pub(crate) trait Backend: Send + Sync {
    fn kind(&self) -> DeviceKind;
    fn name(&self) -> String;
    fn upload(&self, values: &[f32]) -> Result<Memory>;
    fn download(&self, view: View) -> Result<Vec<f32>>;
    /// Copies `parts` end to end. They may be on other devices of this kind.
    fn concat(&self, parts: &[View]) -> Result<Memory>;
    /// Runs a kernel on inputs that are on this device. The kernel is valid, and they fit its
    /// signature.
    fn launch(&self, kernel: &Kernel, inputs: &[View]) -> Result<Vec<Memory>>;
    /// The [`digest`](crate::digest) of each view, all of which are on this device.
    fn digests(&self, views: &[View]) -> Result<Vec<u64>>;
    /// The digests of some views and the elements of others. A GPU is waited for only once.
    fn read(&self, hashed: &[View], copied: &[View]) -> Result<Read> {
        let values = copied.iter().map(|view| self.download(view.clone()));
        let digests = if hashed.is_empty() { Vec::new() } else { self.digests(hashed)? };
        Ok(Read { digests, values: values.collect::<Result<_>>()? })
    }
}

/// What [`Backend::read`] brings to the host.
pub(crate) struct Read {
    pub digests: Vec<u64>,
    pub values: Vec<Vec<f32>>,
}

/// The kind of hardware behind a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The host's processor.
    Cpu,
    /// A GPU.
    Cuda,
    /// A program that stands in for a GPU's driver.
    Emulator,
}

impl DeviceKind {
    /// The name used in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Cuda => "gpu",
            Self::Emulator => "emulator",
        }
    }
}

/// One physical device. Clones are the same device.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<dyn Backend>);

impl Device {
    /// The kind of hardware.
    pub fn kind(&self) -> DeviceKind {
        self.0.kind()
    }

    /// The name used in reports.
    pub fn name(&self) -> String {
        self.0.name()
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.name())
    }
}
