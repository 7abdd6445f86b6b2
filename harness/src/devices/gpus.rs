//! Opening the GPUs that a choice covers.

use std::cell::LazyCell;
use std::fmt::Display;

use replicheck_kernels::cuda::Driver;
use replicheck_kernels::{Device, verify};

use super::DeviceChoice;
use crate::{Error, Result};

pub(super) const NO_DRIVER: &str = "no NVIDIA driver was found";

/// The GPUs that opened.
#[derive(Default)]
pub(super) struct Gpus {
    pub driver: Option<Driver>,
    /// Each with its number.
    pub open: Vec<(usize, Device)>,
    /// Under `auto`, why the driver or a GPU cannot be used.
    pub problems: Vec<String>,
}

impl Gpus {
    /// Under `cuda`, it is an error if any GPU does not open.
    pub fn open(choice: &DeviceChoice) -> Result<Self> {
        let mut gpus = Self::default();
        match choice {
            DeviceChoice::Cpu => {}
            DeviceChoice::Auto => gpus.open_up_to(usize::MAX, |_| Ok(())),
            DeviceChoice::Cuda(listed) => {
                let driver = Driver::find()?.ok_or_else(|| {
                    Error::unavailable(format!("there is no CUDA device: {NO_DRIVER}"))
                })?;
                gpus.driver = Some(driver);
                let all: Vec<usize> = (0..driver.devices).collect();
                for &ordinal in if listed.is_empty() { &all } else { listed } {
                    gpus.open.push((ordinal, driver.open(ordinal)?));
                }
            }
        }
        Ok(gpus)
    }

    /// Up to `limit` GPUs that pass a quick self-check, and only one if copies between them fail.
    pub fn verified(limit: usize) -> Self {
        let mut gpus = Self::default();
        let cases = LazyCell::new(|| Vec::from_iter(verify::quick_cases()));
        gpus.open_up_to(limit, |gpu| {
            let outcome = cases.iter().try_for_each(|case| case.check(gpu));
            outcome.map_err(|error| format!("a GPU that fails its self-check, since {error}"))
        });
        let copies = gpus.ring_pairs().try_for_each(|(from, to)| verify::check_copies(from, to));
        if let Err(error) = copies {
            gpus.problems.push(format!("every GPU but the first, since {error}"));
            gpus.open.truncate(1);
        }
        gpus
    }

    /// Opens one GPU after another, until `limit` of them have passed `check`.
    fn open_up_to(
        &mut self,
        limit: usize,
        check: impl Fn(&Device) -> std::result::Result<(), String>,
    ) {
        self.driver = self.note_error(Driver::find()).flatten();
        let Some(driver) = self.driver else { return };
        for ordinal in 0..driver.devices {
            if self.open.len() == limit {
                break;
            }
            let Some(gpu) = self.note_error(driver.open(ordinal)) else { continue };
            if self.note_error(check(&gpu)).is_some() {
                self.open.push((ordinal, gpu));
            }
        }
    }

    fn note_error<T>(&mut self, outcome: std::result::Result<T, impl Display>) -> Option<T> {
        outcome.map_err(|error| self.problems.push(error.to_string())).ok()
    }

    /// Each GPU, and the one after it in a ring. It is empty for a single GPU.
    pub fn ring_pairs(&self) -> impl Iterator<Item = (&Device, &Device)> {
        let devices = || self.open.iter().map(|(_, device)| device);
        devices().zip(devices().cycle().skip(1)).filter(|(from, to)| from != to)
    }
}

/// "cuda:0,1 (NVIDIA H100)" for devices of one model, and otherwise their names in a list.
pub(super) fn name_of(gpus: &[(usize, Device)]) -> String {
    let names: Vec<String> = gpus.iter().map(|(_, device)| device.name()).collect();
    let mut models: Vec<&str> =
        names.iter().filter_map(|name| Some(name.split_once(' ')?.1)).collect();
    models.dedup();
    let together = DeviceChoice::Cuda(gpus.iter().map(|&(ordinal, _)| ordinal).collect());
    if let [model] = models[..] { format!("{together} {model}") } else { names.join(", ") }
}
