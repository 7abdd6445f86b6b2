//! A device whose every kernel also runs on a reference, so that the first to differ is known.

use std::sync::{Arc, OnceLock};

use super::{compare, difference, diverged};
use crate::device::{Backend, Memory, View};
use crate::{Device, DeviceKind, Divergence, Error, Kernel, Result, Tensor, digest};

/// `tested`, but its work fails with [`Diverged`](crate::Error::Diverged) unless `reference` gives
/// the same bits.
pub fn shadowed(tested: &Device, reference: &Device) -> Device {
    DivergenceLog::default().shadowed(tested, reference)
}

/// Keeps the first divergence of some devices, even if the caller drops the error.
#[derive(Clone, Default)]
pub struct DivergenceLog(Arc<OnceLock<String>>);

impl DivergenceLog {
    /// As [`shadowed`], for a device that writes to this log.
    pub fn shadowed(&self, tested: &Device, reference: &Device) -> Device {
        Device(Arc::new(Shadowed([tested.clone(), reference.clone()], self.clone())))
    }

    /// The message of the first divergence.
    pub fn first(&self) -> Option<String> {
        self.0.get().cloned()
    }

    fn record(&self, error: Error) -> Error {
        if matches!(error, Error::Diverged { .. }) {
            self.0.get_or_init(|| error.to_string());
        }
        error
    }
}

/// The device under test and then the reference, as in every pair here.
struct Shadowed([Device; 2], DivergenceLog);

type Pair = [Tensor; 2];

/// One side of each view.
fn side(views: &[View], side: usize) -> Result<Vec<Tensor>> {
    views.iter().map(|view| Ok(view.memory::<Pair>()?[side].slice(view.range.clone()))).collect()
}

impl Shadowed {
    fn both<T>(
        &self,
        views: &[View],
        run: impl Fn(&Device, &[Tensor]) -> Result<T>,
    ) -> Result<[T; 2]> {
        Ok([run(&self.0[0], &side(views, 0)?)?, run(&self.0[1], &side(views, 1)?)?])
    }

    /// Checks a copy at once, or the error would name the next kernel that reads it.
    fn copied(&self, pair: Pair) -> Result<Memory> {
        let [found, expected] = [pair[0].download()?, pair[1].download()?];
        match difference("the copy", [&found, &expected], digest::canonical) {
            Some(divergence) => Err(self.1.record(diverged(&self.0[0], "copy", divergence))),
            None => Ok(Box::new(pair)),
        }
    }
}

impl Backend for Shadowed {
    fn kind(&self) -> DeviceKind {
        self.0[0].kind()
    }

    fn name(&self) -> String {
        self.0[0].name()
    }

    fn upload(&self, values: &[f32]) -> Result<Memory> {
        self.copied(self.both(&[], |device, _| device.upload(values))?)
    }

    fn download(&self, view: View) -> Result<Vec<f32>> {
        side(&[view], 0)?[0].download()
    }

    fn concat(&self, parts: &[View]) -> Result<Memory> {
        self.copied(self.both(parts, Device::concat)?)
    }

    fn launch(&self, kernel: &Kernel, inputs: &[View]) -> Result<Vec<Memory>> {
        let [found, expected] =
            self.both(inputs, |device, inputs| device.launch(kernel, &Vec::from_iter(inputs)))?;
        let checked = |(output, (found, expected)): (usize, (Tensor, Tensor))| {
            compare(kernel, output, &expected.download()?, &found)
                .map_err(|error| self.1.record(error))?;
            Ok(Box::new([found, expected]) as Memory)
        };
        found.into_iter().zip(expected).enumerate().map(checked).collect()
    }

    fn digests(&self, views: &[View]) -> Result<Vec<u64>> {
        let [found, expected] = self.both(views, |_, tensors| {
            Tensor::prepare_digests(tensors)?;
            tensors.iter().map(Tensor::digest).collect::<Result<Vec<_>>>()
        })?;
        match (0..views.len()).find(|&at| found[at] != expected[at]) {
            Some(at) => {
                let len = views[at].range.len();
                Err(self.1.record(diverged(&self.0[0], "digest", Divergence::Digest { len })))
            }
            None => Ok(found),
        }
    }
}
