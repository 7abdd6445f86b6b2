//! Immutable arrays of `f32` on a device, and the methods of a device that make them.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::device::{Memory, View};
use crate::{Device, Error, Kernel, Map, Result};

/// Elements on a device. A tensor never changes, so a clone shares its memory, its digest and its
/// copies on other devices: what is equal on many replicas is stored and hashed once.
#[derive(Clone)]
pub struct Tensor(Arc<Inner>);

struct Inner {
    device: Device,
    memory: Arc<Memory>,
    range: Range<usize>,
    digest: OnceLock<u64>,
    copies: Mutex<Vec<Tensor>>,
}

impl Tensor {
    pub(crate) fn new(device: &Device, memory: Memory, len: usize) -> Self {
        Self::over(device, Arc::new(memory), 0..len)
    }

    fn over(device: &Device, memory: Arc<Memory>, range: Range<usize>) -> Self {
        Self(Arc::new(Inner {
            device: device.clone(),
            memory,
            range,
            digest: OnceLock::new(),
            copies: Mutex::default(),
        }))
    }

    pub(crate) fn view(&self) -> View<'_> {
        View { memory: &self.0.memory, range: self.0.range.clone() }
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.range.len()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.0.range.is_empty()
    }

    /// A number that its clones share, and no other existing tensor has.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Some of its elements, without a copy.
    ///
    /// # Panics
    /// If the range does not lie within the tensor.
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(
            range.start <= range.end && range.end <= self.len(),
            "a slice lies within its tensor"
        );
        if range.len() == self.len() {
            return self.clone();
        }
        let start = self.0.range.start;
        Self::over(self.device(), self.0.memory.clone(), start + range.start..start + range.end)
    }

    /// The tensor on `device`: itself, or a copy that is made once.
    pub fn on(&self, device: &Device) -> Result<Self> {
        if self.device() == device {
            return Ok(self.clone());
        }
        let mut copies = self.0.copies.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(copy) = copies.iter().find(|copy| copy.device() == device) {
            return Ok(copy.clone());
        }
        let copy = Self::new(device, device.0.concat(&[self.view()])?, self.len());
        copies.push(copy.clone());
        Ok(copy)
    }

    /// Copies the elements to the host.
    pub fn download(&self) -> Result<Vec<f32>> {
        self.device().0.download(self.view())
    }

    /// A function of each element.
    pub fn map(&self, map: Map) -> Result<Self> {
        let [result] = self.device().run(Kernel::Map { map, len: self.len() }, &[self])?;
        Ok(result)
    }

    /// A function of each element and the matching element in `other`.
    pub fn zip(&self, map: Map, other: &Self) -> Result<Self> {
        let [result] = self.device().run(Kernel::Map { map, len: self.len() }, &[self, other])?;
        Ok(result)
    }

    /// The [`digest`](crate::digest) of its elements.
    pub fn digest(&self) -> Result<u64> {
        if let Some(&digest) = self.0.digest.get() {
            return Ok(digest);
        }
        let digests = self.device().0.digests(&[self.view()])?;
        Ok(*self.0.digest.get_or_init(|| digests[0]))
    }

    /// Computes the digests not yet known, with one wait for each device instead of each tensor.
    pub fn prepare_digests<'a>(tensors: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        Self::read([], tensors).map(drop)
    }

    /// Copies the elements of some tensors to the host and computes the digests of others, with one
    /// wait for each device.
    pub fn read<'a>(
        copied: impl IntoIterator<Item = &'a Self>,
        hashed: impl IntoIterator<Item = &'a Self>,
    ) -> Result<Vec<Vec<f32>>> {
        let (copied, mut seen) = (Vec::from_iter(copied), HashSet::new());
        let is_new =
            |tensor: &&Self| tensor.0.digest.get().is_none() && seen.insert(tensor.identity());
        let hashed: Vec<&Self> = hashed.into_iter().filter(is_new).collect();
        let (mut values, mut visited) = (vec![Vec::new(); copied.len()], Vec::new());
        for device in hashed.iter().chain(&copied).map(|tensor| tensor.device()) {
            if visited.contains(&device) {
                continue;
            }
            visited.push(device);
            let is_here = |tensor: &Self| tensor.device() == device;
            let hashed = Vec::from_iter(hashed.iter().filter(|tensor| is_here(tensor)));
            let indices = Vec::from_iter((0..copied.len()).filter(|&at| is_here(copied[at])));
            let read = device.0.read(
                &Vec::from_iter(hashed.iter().map(|tensor| tensor.view())),
                &Vec::from_iter(indices.iter().map(|&at| copied[at].view())),
            )?;
            for (tensor, digest) in hashed.iter().zip(read.digests) {
                tensor.0.digest.get_or_init(|| digest);
            }
            indices.into_iter().zip(read.values).for_each(|(at, read)| values[at] = read);
        }
        Ok(values)
    }
}

impl Device {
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

    /// Runs a kernel. Inputs that are on another device are copied first.
    ///
    /// This is the only way to a back end's kernels, whose raw pointers rely on the checks here.
    pub fn launch(&self, kernel: &Kernel, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        kernel.validate()?;
        let (expected, outputs) = kernel.signature();
        if !inputs.iter().map(|input| input.len()).eq(expected.iter().copied()) {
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

impl std::fmt::Debug for Tensor {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} elements on {:?}", self.len(), self.device())
    }
}
