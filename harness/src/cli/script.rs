//! `check`, `resume` and `compare`.

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use replicheck::check::{self, CheckOptions};
use replicheck::resume::{self, Options, StopAfter};
use replicheck::{CompareOptions, Vary};

use super::interrupt::clear_up_on_interrupt;
use super::output::Output;
use super::progress::Bar;

const CHECKPOINT: &str =
    "The file or folder that a save writes, under {out}; `*` stands for a step or a rank";

const CHECK_EXAMPLES: &str =
    "The checks are ranks, training, save, repeat, resume and crash. The command runs \
several times, and {out} is a fresh folder for each run. The script needs no change.

Examples:
  replicheck check -- torchrun --nproc-per-node 2 train.py
  replicheck check --checkpoint '{out}/last.pt' --resume-args '--resume {checkpoint}' \\
      -- torchrun --nproc-per-node 2 train.py --out {out}";

const RESUME_EXAMPLE: &str =
    "The command runs three times: straight through, interrupted after a save, \
and resumed. {out} is a fresh folder for each run. The script needs no change.

Example:
  replicheck resume --checkpoint '{out}/last.pt' --resume-args '--resume {checkpoint}' \\
      -- torchrun --nproc-per-node 2 train.py --out {out}";

const COMPARE_EXAMPLES: &str =
    "The command runs once for each value, and each run is held against the first, step by step. \
{out} is a fresh folder for each run. The script needs no change.

Examples:
  replicheck compare --vary ranks=1,2,4 -- torchrun --nproc-per-node {ranks} train.py
  replicheck compare --vary ranks=1,4 --vary accum=4,1 \\
      -- torchrun --nproc-per-node {ranks} train.py --accum {accum}
  replicheck compare --vary code=old,new -- python {code}/train.py";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Audit your own PyTorch training command: its ranks, training, saves and resumes
    #[command(after_help = CHECK_EXAMPLES)]
    Check {
        #[arg(long, value_name = "PATH", help = CHECKPOINT)]
        checkpoint: Option<String>,
        /// Run only these checks
        #[arg(long, value_name = "CHECKS", value_delimiter = ',')]
        only: Vec<String>,
        /// Do not run these checks
        #[arg(long, value_name = "CHECKS", value_delimiter = ',')]
        skip: Vec<String>,
        #[command(flatten)]
        resuming: Resuming,
        #[command(flatten)]
        script: Script,
    },
    /// Check that your own PyTorch training command resumes exactly
    #[command(after_help = RESUME_EXAMPLE)]
    Resume {
        #[arg(long, value_name = "PATH", help = CHECKPOINT)]
        checkpoint: String,
        #[command(flatten)]
        resuming: Resuming,
        #[command(flatten)]
        script: Script,
    },
    /// Check that your own PyTorch training command trains the same with other settings or code
    #[command(after_help = COMPARE_EXAMPLES)]
    Compare {
        /// Run the command with each of these values in place of {NAME}. Several --vary move
        /// together
        #[arg(long, value_name = "NAME=A,B,…", required = true)]
        vary: Vec<Vary>,
        #[command(flatten)]
        script: Script,
    },
}

#[derive(clap::Args)]
pub struct Resuming {
    /// What makes the command resume from {checkpoint}. It goes at the end, or in place of
    /// {resume}. Leave it out if the script resumes by itself from its folder
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true, value_parser = words)]
    resume_args: Option<Words>,

    /// Interrupt after this save, counted from 1, or after `every` one in turn [default: one near
    /// the middle]
    #[arg(long, value_name = "N|every", value_parser = save)]
    stop_after_save: Option<StopAfter>,

    /// Save with A in place of {NAME}, and resume with B. Several --vary move together
    #[arg(long, value_name = "NAME=A,B")]
    vary: Vec<Vary>,
}

#[derive(clap::Args)]
pub struct Script {
    /// End the runs after this many training steps
    #[arg(long, value_name = "N")]
    steps: Option<NonZeroU64>,

    /// The longest that one run may take: seconds, or a number with s, m or h
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,

    /// Leave each run's folder in this one, which must be new or empty [default: a new one in the
    /// current folder]
    #[arg(long, value_name = "DIR", num_args = 0..=1)]
    keep: Option<Option<PathBuf>>,

    /// For a command that runs on several machines: a folder that they all have at this path
    #[arg(long, value_name = "DIR")]
    shared: Option<PathBuf>,

    /// With --vary, store every step of the first run up to this size, and then ever fewer
    /// [default: 2000]
    #[arg(long, value_name = "MB", requires = "vary")]
    disk: Option<u32>,

    /// Also fail where the runs differ only by rounding, as by the order in which gradients were
    /// added up
    #[arg(long)]
    exact: bool,

    /// The training command
    #[arg(last = true, required = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    output: Output,
}

#[derive(Clone)]
struct Words(Vec<String>);

impl Command {
    pub fn run(self) -> replicheck::Result<ExitCode> {
        clear_up_on_interrupt();
        Ok(match self {
            Self::Check { checkpoint, only, skip, resuming, script } => {
                let mut options = CheckOptions::new(&script.command);
                options.script = resuming.add_to(script.options(checkpoint.unwrap_or_default()));
                (options.only, options.skip) = (only, skip);
                let outcome = check::check(&options, &Bar::runs());
                script.output.emit(outcome)
            }
            Self::Resume { checkpoint, resuming, script } => {
                let options = resuming.add_to(script.options(checkpoint));
                script.output.emit(resume::check(&options, &Bar::runs()))
            }
            Self::Compare { vary, script } => {
                let mut options = CompareOptions::new(&script.command, Vec::new());
                options.script = script.options(String::new());
                options.script.vary = vary;
                script.output.emit(replicheck::compare(&options, &Bar::runs()))
            }
        })
    }
}

impl Resuming {
    fn add_to(self, mut options: Options) -> Options {
        options.resume_args = self.resume_args.map_or(Vec::new(), |words| words.0);
        options.stop_after = self.stop_after_save.unwrap_or_default();
        options.vary = self.vary;
        options
    }
}

impl Script {
    fn options(&self, checkpoint: String) -> Options {
        let mut options = Options::new(&self.command, checkpoint);
        options.steps = self.steps;
        options.disk = self.disk.map_or(options.disk, |megabytes| u64::from(megabytes) * 1_000_000);
        options.timeout = self.timeout;
        options.keep = self.keep.clone().map(|folder| folder.unwrap_or_else(unused_folder));
        options.exact = self.exact;
        options.shared = self.shared.clone();
        options
    }
}

fn unused_folder() -> PathBuf {
    let mut folders = (1..).map(|number| PathBuf::from(format!("replicheck-runs-{number}")));
    folders.find(|folder| !folder.exists()).unwrap_or_default()
}

fn words(text: &str) -> Result<Words, &'static str> {
    shlex::split(text).map(Words).ok_or("a quotation is not closed")
}

fn save(text: &str) -> Result<StopAfter, &'static str> {
    match text {
        "every" | "all" => Ok(StopAfter::Every),
        _ => text.parse().map(StopAfter::Save).map_err(|_| "give a number from 1, or `every`"),
    }
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let mut units = [("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)].into_iter();
    let seconds =
        units.find_map(|(unit, size)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * size));
    let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("give a positive time, such as 90, 10m or 1.5h")
}
