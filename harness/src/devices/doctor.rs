//! What this machine offers, and whether each device gives the same bits as the portable one.

use std::path::PathBuf;

use replicheck_kernels::verify::{self, Case};
use replicheck_kernels::{self as kernels, Device, DeviceKind};
use serde_json::{Value, json};

use super::gpus::{Gpus, NO_DRIVER};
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
    /// The interpreter in which to look for frameworks, instead of the default one.
    pub python: Option<PathBuf>,
    /// Whether to time BatchNorm beside a copy.
    pub speed: bool,
}

/// A device to check.
struct Target {
    device: Device,
    /// For a GPU, the same one with a stream of its own, on which small cases count as large.
    narrow: Option<Device>,
}

/// One kernel, or the copies, on one device.
struct TestResult {
    device: Device,
    kernel: &'static str,
    cases: usize,
    failure: Option<String>,
}

/// Lists the devices and frameworks found, and checks every kernel on each device.
///
/// The report fails if a device differs from the portable one. A missing framework is not a failure.
///
/// # Errors
/// Where a GPU that was asked for cannot be opened, a GPU has no memory left, or the interpreter
/// given cannot be run.
pub fn doctor(options: &DoctorOptions, progress: &dyn Progress) -> Result<Report> {
    let gpus = Gpus::open(&options.device)?;
    let frameworks = frameworks::listing(options.python.as_deref())?;
    let targets = targets(&options.device, &gpus)?;
    let devices: Vec<Device> = targets.iter().map(|target| target.device.clone()).collect();

    let mut results = test_kernels(&targets, progress)?;
    results.extend(test_copies(&targets, &gpus)?);
    let passed = results.iter().all(|test| test.failure.is_none());

    let mut finding = Finding::new(if passed { Verdict::Equal } else { Verdict::Different });
    finding.notes = notes(&options.device, &gpus, &results);
    let mut listings = vec![device_listing(&devices, &gpus, &results), frameworks];
    listings.push(kernel_listing(&results));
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

fn targets(choice: &DeviceChoice, gpus: &Gpus) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    if !matches!(choice, DeviceChoice::Cuda(_)) {
        targets.push(Target { device: Device::cpu(), narrow: None });
    }
    for (ordinal, gpu) in &gpus.open {
        let narrow = gpus.driver.map(|driver| driver.open_narrow(*ordinal)).transpose()?;
        targets.push(Target { device: gpu.clone(), narrow });
    }
    Ok(targets)
}

/// The fault that a check found. Running out of memory is an error, and not a fault of the device.
fn failure_of(outcome: kernels::Result<()>) -> Result<Option<String>> {
    match outcome {
        Err(error @ kernels::Error::GpuMemory(_)) => Err(error.into()),
        _ => Ok(outcome.err().map(|error| error.to_string())),
    }
}

fn first_failure(cases: &[Case], target: &Target) -> Result<Option<String>> {
    let narrow = target.narrow.iter().map(|narrow| (narrow, ", cut as for one multiprocessor"));
    for (device, how) in [(&target.device, "")].into_iter().chain(narrow) {
        for case in cases {
            if let Some(failure) = failure_of(case.check(device))? {
                return Ok(Some(format!("{failure}, in {case:?}{how}")));
            }
        }
    }
    Ok(None)
}

fn test_kernels(targets: &[Target], progress: &dyn Progress) -> Result<Vec<TestResult>> {
    progress.expect((verify::names().count() * targets.len()) as u64);
    let mut results = Vec::new();
    for kernel in verify::names() {
        let cases: Vec<Case> = verify::thorough_cases(kernel).collect();
        for target in targets {
            let (device, failure) = (target.device.clone(), first_failure(&cases, target)?);
            results.push(TestResult { device, kernel, cases: cases.len(), failure });
            progress.advance(1);
        }
    }
    Ok(results)
}

fn test_copies(targets: &[Target], gpus: &Gpus) -> Result<Vec<TestResult>> {
    let test = |(from, to): (&Device, &Device)| {
        let failure = failure_of(verify::check_copies(from, to))?;
        Ok(TestResult { device: from.clone(), kernel: "peer_copy", cases: 1, failure })
    };
    if gpus.open.len() > 1 {
        return gpus.ring_pairs().map(test).collect();
    }
    // With one GPU, a second stream tests the same events and copies as a second GPU would.
    let streams = targets.iter().filter_map(|each| Some((&each.device, each.narrow.as_ref()?)));
    streams.map(test).collect()
}

fn notes(choice: &DeviceChoice, gpus: &Gpus, results: &[TestResult]) -> Vec<String> {
    let mut notes: Vec<String> = results.iter().filter_map(|test| test.failure.clone()).collect();
    notes.extend(gpus.problems.iter().map(|problem| format!("not checked: {problem}")));
    if *choice == DeviceChoice::Auto && gpus.driver.is_none() && gpus.problems.is_empty() {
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

fn device_listing(devices: &[Device], gpus: &Gpus, results: &[TestResult]) -> Listing {
    let row = |device: &Device| {
        let own = || results.iter().filter(|test| test.device == *device);
        let driver = gpus.driver.filter(|_| device.kind() != DeviceKind::Cpu);
        vec![
            json!(device.name()),
            json!(device.kind().name()),
            json!(driver.map(|driver| format!("CUDA {}", driver.version))),
            json!(own().map(|test| test.cases).sum::<usize>()),
            result(own().all(|test| test.failure.is_none())),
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
fn kernel_listing(results: &[TestResult]) -> Listing {
    let (failed, passed): (Vec<_>, Vec<_>) =
        results.iter().partition(|test| test.failure.is_some());
    let row = |TestResult { device, kernel, cases, failure }: &TestResult| {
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
