//! Every item of the public API of version 0.1.0, used as a program of that time could use it.
//!
//! If this file stops compiling, so do such programs. Add to it at each release, and change nothing
//! that is in it. The functions that are not tests only have to compile.

#![allow(dead_code)]

use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::num::{NonZeroU64, NonZeroUsize};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Duration;

use replicheck::devices::{self, DeviceChoice, DoctorOptions};
use replicheck::diagnose::Cause;
use replicheck::files::{self, Converted, DiffOptions};
use replicheck::report::{self, Report};
use replicheck::resume::{self, StopAfter};
use replicheck::runner::{
    self, Against, Bundled, EngineOptions, Framework, RunOptions, Setting, Shard, Snapshots,
};
use replicheck::{Error, ErrorKind, Progress};

/// Written out, so that a change of `replicheck::Result` shows.
type Result<T> = std::result::Result<T, Error>;

macro_rules! implements {
    ($($type:ty),+ => $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: $($bounds)+>() {}
            $(check::<$type>();)+
        };
    };
}

implements!(
    Against, Bundled, Cause, Converted, DeviceChoice, DiffOptions, DoctorOptions, EngineOptions,
    Error, ErrorKind, Framework, Report, resume::Options, RunOptions, Setting, Shard, Snapshots,
    StopAfter
    => Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static
);
implements!(Against, Cause, ErrorKind, Framework, Shard, Snapshots, StopAfter => Copy + Eq);
implements!(Bundled => Copy);
implements!(DeviceChoice => Eq);
implements!(
    DeviceChoice, DiffOptions, DoctorOptions, EngineOptions, RunOptions, Snapshots, StopAfter
    => Default
);
implements!(Cause, DeviceChoice, Error, Report, Setting => Display);
implements!(DeviceChoice, Setting, Shard => FromStr<Err = Error>);
implements!(Error => std::error::Error + From<replicheck_kernels::Error>);
implements!(Report => From<Error>);
implements!(() => Progress);
implements!(&dyn Progress => Send);

/// Compiles only if each field has exactly the given type.
macro_rules! fields {
    ($type:ty { $($field:ident: $field_type:ty),+ $(,)? }) => {
        $(const _: fn(&mut $type) -> *mut $field_type = |value| &raw mut value.$field;)+
    };
}

fields!(DoctorOptions { device: DeviceChoice, python: Option<PathBuf>, speed: bool });
fields!(Converted { tensors: usize, values: usize, notes: Vec<String> });
fields!(DiffOptions {
    only: Vec<String>,
    except: Vec<String>,
    rtol: Option<f64>,
    atol: Option<f64>,
    by_content: bool,
});
fields!(resume::Options {
    command: Vec<OsString>,
    checkpoint: String,
    resume_args: Vec<String>,
    steps: Option<NonZeroU64>,
    stop_after: StopAfter,
    timeout: Option<Duration>,
    keep: Option<PathBuf>,
    exact: bool,
});
fields!(EngineOptions {
    device: DeviceChoice,
    framework: Option<Framework>,
    against: Option<Against>,
    python: Option<PathBuf>,
    torchrun: Vec<String>,
    timeout: Option<Duration>,
});
fields!(RunOptions {
    engine: EngineOptions,
    seed: Option<u64>,
    settings: Vec<Setting>,
    shard: Option<Shard>,
    threads: Option<NonZeroUsize>,
    snapshots: Snapshots,
    snapshot_folder: Option<PathBuf>,
    dump: Option<PathBuf>,
    charts: bool,
});

const _: fn(Vec<usize>) -> DeviceChoice = DeviceChoice::Cuda;
const _: [DeviceChoice; 2] = [DeviceChoice::Auto, DeviceChoice::Cpu];
const _: fn(NonZeroUsize) -> StopAfter = StopAfter::Save;
const _: [StopAfter; 2] = [StopAfter::Auto, StopAfter::Every];
const _: fn(Framework) -> Against = Against::Framework;
const _: Against = Against::Cpu;

const _: fn(replicheck::Result<u8>) -> Result<u8> = |result| result;
const _: fn(&Error) -> ErrorKind = Error::kind;
const _: fn(&DoctorOptions, &dyn Progress) -> Result<Report> = devices::doctor;
const _: fn(&str) -> Option<Cause> = Cause::from_id;
const _: [fn(Cause) -> &'static str; 2] = [Cause::id, Cause::title];
const _: fn(&Report) -> bool = Report::passed;
const _: fn(&Report) -> u8 = Report::exit_status;
const _: fn(&Report, bool, usize) -> String = Report::to_terminal;
const _: fn(&Report) -> String = Report::to_json;
const _: fn(Option<&str>, usize) -> Result<String> = report::explain;
const _: fn() -> String = report::causes_page;
const _: fn(&str) -> String = report::printable;
const _: fn(&resume::Options, &dyn Progress) -> Result<Report> = resume::check;
const _: fn() -> String = runner::schema;
const _: fn(&str) -> Result<Bundled> = Bundled::named;
const _: [fn(Bundled) -> &'static str; 2] = [Bundled::name, Bundled::text];

// Each generic function gets arguments that have its released bounds, and no others.

fn abandon(then: impl FnOnce()) {
    let () = replicheck::abandon(then);
}

fn all_causes() -> impl Iterator<Item = Cause> + Send + Sync {
    Cause::all()
}

fn all_bundled() -> impl Iterator<Item = Bundled> + Send + Sync {
    Bundled::all()
}

fn write_bundled(bundled: Bundled, path: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    Bundled::write(bundled, path)
}

fn write_report(report: &Report, a: impl AsRef<Path>, b: impl AsRef<Path>) -> [Result<()>; 2] {
    [Report::write_html(report, a), Report::write_junit(report, b)]
}

fn convert(a: impl AsRef<Path>, b: impl AsRef<Path>, progress: &dyn Progress) -> Result<Converted> {
    files::convert(a, b, progress)
}

fn diff(
    a: impl AsRef<Path>,
    b: impl AsRef<Path>,
    options: &DiffOptions,
    progress: &dyn Progress,
) -> Result<Report> {
    files::diff(a, b, options, progress)
}

fn inspect(path: impl AsRef<Path>, progress: &dyn Progress) -> Result<Report> {
    files::inspect(path, progress)
}

fn resume_options(
    command: impl IntoIterator<Item = impl Into<OsString>>,
    checkpoint: impl Into<String>,
) -> resume::Options {
    resume::Options::new(command, checkpoint)
}

fn run(
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    options: &RunOptions,
    progress: &dyn Progress,
) -> Result<Report> {
    runner::run(paths, options, progress)
}

fn test_main(paths: impl IntoIterator<Item = impl AsRef<Path>>, options: &RunOptions) -> ExitCode {
    runner::test_main(paths, options)
}

struct NoMethods;

impl Progress for NoMethods {}

struct BothMethods;

impl Progress for BothMethods {
    fn expect(&self, _units: u64) {}
    fn advance(&self, _units: u64) {}
}

#[test]
fn variants_without_fields_keep_their_numbers() {
    assert_eq!([ErrorKind::Input as u8, ErrorKind::Unavailable as u8], [0, 1]);
    assert_eq!([Framework::Torch as u8, Framework::Mxnet as u8], [0, 1]);
    let snapshots = [Snapshots::Check, Snapshots::Update, Snapshots::Ignore];
    assert_eq!(snapshots.map(|variant| variant as u8), [0, 1, 2]);
}

#[test]
fn defaults_stay() {
    assert_eq!(DeviceChoice::default(), DeviceChoice::Auto);
    assert_eq!(Snapshots::default(), Snapshots::Check);
    assert_eq!(StopAfter::default(), StopAfter::Auto);
}

#[test]
fn every_released_cause_is_found_by_its_id() {
    let ids = "data-position-not-restored ema-not-restored key-prefix local-batch-statistics
        loss-weighting missing-tensors mode-not-restored non-finite nondeterministic
        one-replica-kept optimizer-not-restored padded-evaluation permuted precision-lost
        reduction-order replica-statistics-differ replica-weights-differ replicas-averaged
        replicas-mixed rng-not-restored rounding scaler-not-restored scheduler-not-restored
        shape-mismatch statistics-differ statistics-not-restored transposed unexplained
        weights-not-restored";
    for id in ids.split_whitespace() {
        assert_eq!(Cause::from_id(id).map(Cause::id), Some(id));
    }
}
