//! The seam between the engine and the hardware.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use crate::{Error, Kernel, Result, Tensor};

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

/// The whole contract of a device. Memory never changes after the call that made it, though a
/// back end may put off the work, and its errors, until a result is needed.
pub(crate) trait Backend: Send + Sync {
    fn kind(&self) -> DeviceKind;
    fn name(&self) -> String;
    fn upload(&self, values: &[f32]) -> Result<Memory>;
    fn download(&self, view: View) -> Result<Vec<f32>>;
    /// Copies `parts` end to end. They may lie on other devices of this kind.
    fn concat(&self, parts: &[View]) -> Result<Memory>;
    /// Runs a kernel on inputs that lie on this device and fit its signature.
    fn launch(&self, kernel: &Kernel, inputs: &[View]) -> Result<Vec<Memory>>;
    /// The [`digest`](crate::digest) of each view, all of which lie on this device.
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

/// What a device is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceKind {
    /// The host's processor.
    Cpu,
    /// A GPU.
    Cuda,
    /// A program that stands in for a GPU's driver.
    Emulator,
}

/// One physical device. Clones are the same device.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<dyn Backend>);

impl Device {
    /// The plain, slow implementation that defines every result.
    pub fn portable() -> Self {
        Self(Arc::new(crate::portable::Portable))
    }

    /// What the device is made of.
    pub fn kind(&self) -> DeviceKind {
        self.0.kind()
    }

    /// The name used in reports.
    pub fn name(&self) -> String {
        self.0.name()
    }

    /// Copies values to the device.
    pub fn upload(&self, values: &[f32]) -> Result<Tensor> {
        Ok(Tensor::new(self, self.0.upload(values)?, values.len()))
    }

    /// The tensors end to end, on this device.
    pub fn concat(&self, parts: &[Tensor]) -> Result<Tensor> {
        if let [only] = parts {
            return only.on(self);
        }
        let views: Vec<View> = parts.iter().map(Tensor::view).collect();
        Ok(Tensor::new(self, self.0.concat(&views)?, parts.iter().map(Tensor::len).sum()))
    }

    /// Runs a kernel. Inputs that lie on another device are fetched first.
    pub fn launch(&self, kernel: &Kernel, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let (expected, outputs) = kernel.signature();
        if !inputs.iter().map(|input| input.len()).eq(expected.iter().copied())
            || expected.contains(&0)
        {
            let given = inputs.iter().map(|input| input.len()).collect();
            return Err(Error::Signature { kernel: kernel.name(), expected, given });
        }
        let local = inputs.iter().map(|input| input.on(self)).collect::<Result<Vec<_>>>()?;
        let views: Vec<View> = local.iter().map(Tensor::view).collect();
        let memories = self.0.launch(kernel, &views)?;
        Ok(memories
            .into_iter()
            .zip(outputs)
            .map(|(memory, len)| Tensor::new(self, memory, len))
            .collect())
    }

    /// [`launch`](Self::launch), for a kernel with `N` outputs.
    pub fn run<const N: usize>(&self, kernel: Kernel, inputs: &[&Tensor]) -> Result<[Tensor; N]> {
        let outputs = self.launch(&kernel, inputs)?;
        outputs
            .try_into()
            .map_err(|_| Error::Device(format!("{} does not have {N} outputs", kernel.name())))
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
