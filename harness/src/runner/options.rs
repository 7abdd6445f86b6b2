//! How scenarios are run.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::devices::DeviceChoice;
use crate::engine::EngineOptions;
use crate::scenario::Setting;
use crate::{Error, Result};

const MAX_THREADS: usize = 1024;

/// The options of a [`run`](super::run). The default is `replicheck scenario` with no flags.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// What trains, and on what.
    pub engine: EngineOptions,
    /// Replaces each scenario's seed. Snapshots are then left alone.
    pub seed: Option<u64>,
    /// Replace keys of each scenario. Snapshots are then left alone.
    pub settings: Vec<Setting>,
    /// The fraction of the files that is run.
    pub shard: Option<Shard>,
    /// One for each core by default. No result depends on it.
    pub threads: Option<NonZeroUsize>,
    /// What is done with snapshots.
    pub snapshots: Snapshots,
    /// By default `snapshots` beside the folder named `scenarios` that holds a file, or else
    /// beside the file.
    pub snapshot_folder: Option<PathBuf>,
    /// Where each job's last state is written, as `<scenario>/<job>.safetensors`.
    pub dump: Option<PathBuf>,
    /// Whether to gather what an HTML page draws, at the cost of a replay for each check.
    pub charts: bool,
    /// For a script that runs on several machines: a folder that has this path on all of them.
    pub shared: Option<PathBuf>,
}

/// What is done with snapshots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Snapshots {
    /// Each run must give what its snapshot holds, and a missing one fails.
    #[default]
    Check,
    /// Those of the scenarios whose checks hold are written.
    Update,
    /// They are neither read nor written.
    Ignore,
}

/// One of several even shares of the files. It parses from `I/N`, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = text.split_once('/').and_then(|(index, count)| {
            Some(Self { index: index.parse().ok()?, count: count.parse().ok()? })
        });
        let parsed = parsed.filter(|shard| (1..=shard.count).contains(&shard.index));
        parsed.ok_or_else(|| {
            Error::input(format!("`{text}` is not a shard: those of 3 are 1/3, 2/3 and 3/3"))
        })
    }
}

impl Shard {
    /// Whether it holds the file at this place in the sorted list.
    pub(super) fn holds(self, place: usize) -> bool {
        place % self.count + 1 == self.index
    }
}

impl RunOptions {
    /// The options, with everything that they imply filled in.
    pub(super) fn resolved(&self) -> Result<Self> {
        let mut options = self.clone();
        if self.threads.is_some_and(|threads| threads.get() > MAX_THREADS) {
            return Err(Error::input(format!("there may be {MAX_THREADS} threads at most")));
        }
        options
            .settings
            .extend(options.seed.take().map(|seed| format!("seed={seed}").parse()).transpose()?);
        let without_snapshot = !options.settings.is_empty() || !self.engine.is_exact();
        match self.snapshots {
            Snapshots::Update if without_snapshot => {
                return Err(Error::input(
                    "a snapshot can be written only for the unchanged scenario, on the native engine",
                ));
            }
            Snapshots::Update if self.engine.device == DeviceChoice::Auto => {
                options.engine.device = DeviceChoice::Cpu
            }
            _ if without_snapshot => options.snapshots = Snapshots::Ignore,
            _ => {}
        }
        Ok(options)
    }

    /// The command that runs one file again, or that writes its snapshot. The options are resolved.
    pub(super) fn command(&self, scenario: &Path, update: bool) -> String {
        let path = |path: &Path| {
            if path.to_string_lossy().starts_with('-') {
                Path::new(".").join(path)
            } else {
                path.into()
            }
            .display()
            .to_string()
        };
        let mut words = vec!["replicheck".into(), "scenario".into(), path(scenario)];
        words.extend(if update { vec!["--update".into()] } else { self.engine.arguments() });
        // A script's snapshot is written with the interpreter that checks it.
        let python = self.engine.python.iter().filter(|_| update && self.engine.against.is_none());
        words.extend(python.flat_map(|python| ["--python".into(), path(python)]));
        words.extend(self.shared.iter().flat_map(|folder| ["--shared".into(), path(folder)]));
        words
            .extend(self.settings.iter().flat_map(|setting| ["--set".into(), setting.to_string()]));
        match (self.snapshots, &self.snapshot_folder) {
            (Snapshots::Ignore, _) if self.settings.is_empty() && self.engine.is_exact() => {
                words.push("--no-snapshot".into())
            }
            (Snapshots::Check | Snapshots::Update, Some(folder)) => {
                words.extend(["--snapshots".into(), path(folder)])
            }
            _ => {}
        }
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" "))
    }
}
