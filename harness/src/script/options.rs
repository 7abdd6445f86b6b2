//! What the user says about a training command.

use std::ffi::OsString;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

/// A training command, and how to interrupt and resume it.
///
/// ```no_run
/// use replicheck::resume::{Options, check};
///
/// let mut options = Options::new(["python", "train.py", "--out", "{out}"], "{out}/last.pt");
/// options.resume_args = vec!["--resume".into(), "{checkpoint}".into()];
/// let report = check(&options, &())?;
/// assert!(report.passed(), "{report}");
/// # Ok::<(), replicheck::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The program and its arguments. `{out}` stands for the run's own folder.
    pub command: Vec<OsString>,
    /// The file or folder that a save writes, under `{out}`. `*` stands for a step or a rank.
    pub checkpoint: String,
    /// What makes the command resume: it takes the place of `{resume}`, or else goes at the end.
    /// `{checkpoint}` stands for what was saved last. Empty if the script resumes by itself.
    pub resume_args: Vec<String>,
    /// End the runs after this many training steps.
    pub steps: Option<NonZeroU64>,
    /// The save after which to interrupt.
    pub stop_after: StopAfter,
    /// The longest that one run may take.
    pub timeout: Option<Duration>,
    /// A new or empty folder in which the runs' folders are made, and left.
    pub keep: Option<PathBuf>,
    /// Fail where the runs differ by `reduction-order` alone.
    pub exact: bool,
    /// The folder in which the command runs. By default it is the current one.
    pub folder: Option<PathBuf>,
    /// For a command that runs on several machines: a folder that has this path on all of them.
    pub shared: Option<PathBuf>,
}

/// Which save a run is interrupted after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopAfter {
    /// One near the middle, and inside an epoch if there is such a one.
    #[default]
    Auto,
    /// This one, counted from 1.
    Save(NonZeroUsize),
    /// Each in turn.
    Every,
}

impl Options {
    /// Checks the whole run at one save, with no time limit.
    pub fn new(
        command: impl IntoIterator<Item = impl Into<OsString>>,
        checkpoint: impl Into<String>,
    ) -> Self {
        Self {
            command: command.into_iter().map(Into::into).collect(),
            checkpoint: checkpoint.into(),
            resume_args: Vec::new(),
            steps: None,
            stop_after: StopAfter::Auto,
            timeout: None,
            keep: None,
            exact: false,
            folder: None,
            shared: None,
        }
    }
}
