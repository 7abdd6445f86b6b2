//! What this machine offers, and whether each device gives the portable one's bits.

use std::path::PathBuf;

use replicheck_kernels::verify::{self, Case};
use replicheck_kernels::{self as kernels, Device, DeviceKind};
use serde_json::{Value, json};

use super::gpus::{self, Gpus, NO_DRIVER};
use super::{DeviceChoice, frameworks, speed};
use crate::compare::Verdict;
use crate::finding::Finding;
use crate::report::{Listing, Report};
use crate::{Progress, Result};

/// What [`doctor`] looks at.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DoctorOptions {
    /// The devices to check. `Auto` stands for the processor and every GPU.
    pub device: DeviceChoice,
    /// The interpreter in which to look for frameworks, instead of the usual one.
    pub python: Option<PathBuf>,
    /// Whether to time BatchNorm beside a copy.
    pub speed: bool,
}

/// A device to check.
struct Subject {
    device: Device,
    /// For a GPU, the same one with a stream of its own, on which small cases count as large.
    narrow: Option<Device>,
}

/// One kernel, or the copies, on one device.
struct Trial {
    device: Device,
    kernel: &'static str,
    cases: usize,
    failure: Option<String>,
}

/// Lists the devices and frameworks found, and checks every kernel on each device.
///
/// The report fails if a device parts from the portable one. A missing framework is no failure.
///
/// # Errors
/// Where a GPU that was asked for cannot be opened, a GPU has no memory left, or the interpreter
/// given cannot be run.
pub fn doctor(options: &DoctorOptions, progress: &dyn Progress) -> Result<Report> {
    let gpus = Gpus::open(&options.device)?;
    let frameworks = frameworks::listing(options.python.as_deref())?;
    let subjects = subjects(&options.device, &gpus)?;
    let devices: Vec<Device> = subjects.iter().map(|subject| subject.device.clone()).collect();

    let mut trials = kernel_trials(&subjects, progress)?;
    trials.extend(copy_trials(&subjects, &gpus)?);
    let passed = trials.iter().all(|trial| trial.failure.is_none());

    let mut finding = Finding::new(if passed { Verdict::Equal } else { Verdict::Different });
    finding.notes = notes(&options.device, &gpus, &trials);
    let mut listings = vec![device_listing(&devices, &gpus, &trials), frameworks];
    listings.push(kernel_listing(&trials));
    if options.speed {
        listings.push(speed::listing(&devices)?);
    }
    Ok(Report::of_finding(
        "each device's kernels with the portable ones",
        finding,
        Verdict::Equal,
        listings,
    ))
}

fn subjects(choice: &DeviceChoice, gpus: &Gpus) -> Result<Vec<Subject>> {
    let mut subjects = Vec::new();
    if !matches!(choice, DeviceChoice::Cuda(_)) {
        subjects.push(Subject { device: Device::cpu(), narrow: None });
    }
    for (ordinal, gpu) in &gpus.open {
        let narrow = gpus.driver.map(|driver| driver.open_narrow(*ordinal)).transpose()?;
        subjects.push(Subject { device: gpu.clone(), narrow });
    }
    Ok(subjects)
}

/// What a check found wrong. One that lacked the memory to run has found nothing.
fn failure_of(outcome: kernels::Result<()>) -> Result<Option<String>> {
    match outcome {
        Err(error @ kernels::Error::GpuMemory(_)) => Err(error.into()),
        _ => Ok(outcome.err().map(|error| error.to_string())),
    }
}

fn first_failure(cases: &[Case], subject: &Subject) -> Result<Option<String>> {
    let narrow = subject.narrow.iter().map(|narrow| (narrow, ", cut as for one multiprocessor"));
    for (device, how) in [(&subject.device, "")].into_iter().chain(narrow) {
        for case in cases {
            if let Some(failure) = failure_of(case.check(device))? {
                return Ok(Some(format!("{failure}, in {case:?}{how}")));
            }
        }
    }
    Ok(None)
}

fn kernel_trials(subjects: &[Subject], progress: &dyn Progress) -> Result<Vec<Trial>> {
    progress.expect((verify::names().count() * subjects.len()) as u64);
    let mut trials = Vec::new();
    for kernel in verify::names() {
        let cases: Vec<Case> = verify::thorough_cases(kernel).collect();
        for subject in subjects {
            let (device, failure) = (subject.device.clone(), first_failure(&cases, subject)?);
            trials.push(Trial { device, kernel, cases: cases.len(), failure });
            progress.advance(1);
        }
    }
    Ok(trials)
}

fn copy_trials(subjects: &[Subject], gpus: &Gpus) -> Result<Vec<Trial>> {
    let trial = |(from, to): (&Device, &Device)| {
        let failure = failure_of(verify::check_copies(from, to))?;
        Ok(Trial { device: from.clone(), kernel: "peer_copy", cases: 1, failure })
    };
    if gpus.open.len() > 1 {
        return gpus.neighbours().map(trial).collect();
    }
    // A second stream on a lone GPU meets the same events and copies as a second GPU would.
    let streams = subjects.iter().filter_map(|each| Some((&each.device, each.narrow.as_ref()?)));
    streams.map(trial).collect()
}

fn notes(choice: &DeviceChoice, gpus: &Gpus, trials: &[Trial]) -> Vec<String> {
    let mut notes: Vec<String> = trials.iter().filter_map(|trial| trial.failure.clone()).collect();
    notes.extend(gpus.troubles.iter().map(|trouble| format!("not checked: {trouble}")));
    if *choice == DeviceChoice::Auto && gpus.driver.is_none() && gpus.troubles.is_empty() {
        notes.push(format!("no GPU was checked: {NO_DRIVER}"));
    }
    if gpus.open.iter().any(|(_, gpu)| gpu.kind() == DeviceKind::Emulator) {
        notes.push("the CUDA driver is an emulator, so this says nothing of a real GPU".into());
    }
    notes
}

fn result(passed: bool) -> Value {
    json!(if passed { "passed" } else { "failed" })
}

fn device_listing(devices: &[Device], gpus: &Gpus, trials: &[Trial]) -> Listing {
    let row = |device: &Device| {
        let own = || trials.iter().filter(|trial| trial.device == *device);
        let driver = gpus.driver.filter(|_| device.kind() != DeviceKind::Cpu);
        vec![
            json!(device.name()),
            json!(gpus::kind_of(device)),
            json!(driver.map(|driver| format!("CUDA {}", driver.version))),
            json!(own().map(|trial| trial.cases).sum::<usize>()),
            result(own().all(|trial| trial.failure.is_none())),
        ]
    };
    Listing {
        key: "devices",
        title: "Devices".into(),
        columns: vec!["name", "kind", "driver", "cases", "result"],
        rows: devices.iter().map(row).collect(),
        brief: usize::MAX,
    }
}

/// The failures come first, and are all that is shown without `-v`.
fn kernel_listing(trials: &[Trial]) -> Listing {
    let (failed, passed): (Vec<_>, Vec<_>) =
        trials.iter().partition(|trial| trial.failure.is_some());
    let row = |Trial { device, kernel, cases, failure }: &Trial| {
        vec![json!(device.name()), json!(kernel), json!(cases), result(failure.is_none())]
    };
    Listing {
        key: "kernels",
        title: "Kernels".into(),
        columns: vec!["device", "kernel", "cases", "result"],
        brief: failed.len(),
        rows: failed.into_iter().chain(passed).map(row).collect(),
    }
}
