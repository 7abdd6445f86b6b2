//! `scenario`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use replicheck::report::printable;
use replicheck::runner::{self, Listed, RunOptions, Setting, Shard, Snapshots};
use serde_json::json;

use super::engine::Engine;
use super::interrupt;
use super::output::{self, Output};
use super::progress::Bar;

const EXAMPLES: &str = "\
Examples:
  replicheck scenario bn_roundtrip.toml
  replicheck scenario scenarios --update
  replicheck scenario mine.toml --set gpus=8 --set optimizer.lr=0.01
  replicheck scenario scenarios --device cuda --against cpu --junit report.xml";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run scenario files, or folders of them. One with a script runs the command that it names
    #[command(after_help = EXAMPLES)]
    Scenario(Box<Arguments>),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Files or folders. A bare name that is not in this folder is looked up in scenarios/
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Print the files that would run, and run none
    #[arg(long, conflicts_with_all = ["update", "dump", "json_file", "html", "junit", "markdown"])]
    list: bool,

    /// Replace the scenario's seed; implies --no-snapshot
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=i64::MAX as u64))]
    seed: Option<u64>,

    /// Replace a key, as in gpus=8 or optimizer.lr=0.01; implies --no-snapshot
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<Setting>,

    /// Run only the I-th of N shards of the files, counted from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,

    /// The number of threads; no result depends on it [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Write each job's last state to DIR/<scenario>/<job>.safetensors
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,

    /// For a script that runs on several machines: a folder that they all have at this path
    #[arg(long, value_name = "DIR")]
    shared: Option<PathBuf>,

    /// Write the snapshots of the scenarios that pass, on the CPU unless --device is given
    #[arg(long, help_heading = "Snapshots", conflicts_with_all = ["no_snapshot", "seed", "settings", "allow"])]
    update: bool,

    /// Neither read nor write snapshots
    #[arg(long, help_heading = "Snapshots")]
    no_snapshot: bool,

    /// Their folder [default: snapshots/ beside the scenarios folder, or else beside the file]
    #[arg(long, value_name = "DIR", help_heading = "Snapshots")]
    snapshots: Option<PathBuf>,

    #[command(flatten)]
    engine: Engine,

    #[command(flatten)]
    output: Output,
}

impl Command {
    pub fn run(self) -> replicheck::Result<ExitCode> {
        let Self::Scenario(arguments) = self;
        interrupt::clear_up_on_interrupt();
        let mut options = RunOptions::default();
        options.engine = arguments.engine.options();
        options.seed = arguments.seed;
        options.settings = arguments.settings;
        options.shard = arguments.shard;
        options.threads = arguments.threads;
        options.dump = arguments.dump;
        options.shared = arguments.shared;
        options.snapshot_folder = arguments.snapshots;
        options.charts = arguments.output.wants_page();
        options.snapshots = match (arguments.update, arguments.no_snapshot) {
            (true, _) => Snapshots::Update,
            (_, true) => Snapshots::Ignore,
            _ => Snapshots::Check,
        };
        if arguments.list {
            return Ok(show_list(runner::list(&arguments.paths, &options), &arguments.output));
        }
        let outcome = runner::run(&arguments.paths, &options, &Bar::steps());
        Ok(arguments.output.emit(outcome))
    }
}

fn show_list(outcome: replicheck::Result<Listed>, output: &Output) -> ExitCode {
    let Listed { files, orphans, .. } = match outcome {
        Ok(listed) => listed,
        Err(error) => return output.emit(Err(error)),
    };
    let paths = files.iter().map(|path| path.to_string_lossy());
    let text = if output.wants_json() {
        let files = Vec::from_iter(paths);
        format!("{:#}\n", json!({"format": 1, "passed": true, "files": files, "orphans": orphans}))
    } else {
        paths.map(|path| printable(&path) + "\n").collect()
    };
    output::print(&text).unwrap_or(ExitCode::SUCCESS)
}
