//! What the user says about a training command.

use std::ffi::OsString;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use super::vary::{self, Vary};
use crate::{Error, Result};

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
    /// Placeholders whose values differ between runs. The lists move together. In a resume, the
    /// first values save and the second resume.
    pub vary: Vec<Vary>,
    /// With `vary`, the first run stores every step until that takes this many bytes, and then
    /// ever fewer steps.
    pub disk: u64,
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
            vary: Vec::new(),
            disk: 2_000_000_000,
        }
    }

    /// How many values each varied placeholder has.
    pub(crate) fn settings(&self) -> usize {
        self.vary.first().map_or(1, |first| first.values.len())
    }

    /// Such as "ranks=4 accum=1".
    pub(crate) fn label(&self, setting: usize) -> String {
        vary::label(&self.vary, setting)
    }

    pub(crate) fn validate_vary(&self) -> Result<()> {
        let command = self.command.iter().map(|word| word.to_string_lossy().into_owned());
        vary::validate(&self.vary, &Vec::from_iter(command.chain(self.resume_args.clone())))
    }

    /// For `resume` and `check`.
    pub(crate) fn validate_vary_for_resume(&self) -> Result<()> {
        self.validate_vary()?;
        let problem = match self.settings() {
            1 => return Ok(()),
            _ if self.checkpoint.is_empty() => "needs --checkpoint",
            2 => return Ok(()),
            _ => "takes two values",
        };
        Err(Error::input(format!(
            "--vary {problem} here: the first value saves, and the second resumes. To hold fresh \
             runs against each other, use `replicheck compare`"
        )))
    }

    /// The options of one run, which has the values at `setting`.
    pub(crate) fn filled(&self, setting: usize) -> Self {
        let mut own = self.clone();
        let vary = std::mem::take(&mut own.vary);
        if !vary.is_empty() {
            let fill = |word: &String| vary::fill(&vary, setting, word);
            let command = self.command.iter();
            own.command = command.filter_map(|one| vary::fill_word(&vary, setting, one)).collect();
            own.resume_args = self.resume_args.iter().filter_map(fill).collect();
            own.checkpoint = fill(&self.checkpoint).unwrap_or_default();
        }
        own
    }
}
