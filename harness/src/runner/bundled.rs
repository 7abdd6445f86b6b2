//! The scenarios that the program carries, as starting points for a user's own.

use std::fs;
use std::path::{Path, PathBuf};

use super::{RunOptions, Snapshots, run};
use crate::scenario::snapshot;
use crate::support::atomic;
use crate::support::text::did_you_mean;
use crate::{Error, Result};

/// Each file of the repository's `scenarios` folder, by its path in there.
const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

/// A scenario that comes with replicheck.
#[derive(Clone, Copy, Debug)]
pub struct Bundled {
    name: &'static str,
    text: &'static str,
}

impl Bundled {
    /// All of them, by name.
    pub fn all() -> impl Iterator<Item = Self> {
        FILES.iter().filter_map(|(path, bytes)| {
            Some(Self { name: path.strip_suffix(".toml")?, text: str::from_utf8(bytes).ok()? })
        })
    }

    /// The one of this name, with or without `.toml`.
    pub fn named(name: &str) -> Result<Self> {
        let name = name.trim_end_matches(".toml");
        Self::all().find(|bundled| bundled.name == name).ok_or_else(|| {
            let names: Vec<&str> = Self::all().map(Self::name).collect();
            Error::input(format!(
                "no bundled scenario is called `{name}`{}\nThere are: {}",
                did_you_mean(name, &names),
                names.join(", ")
            ))
        })
    }

    /// Its file's name, without `.toml`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Its file's text.
    pub fn text(self) -> &'static str {
        self.text
    }

    /// Writes it to `path`, with its data and its snapshot if it has any, and gives the paths
    /// written. It replaces no file.
    pub fn write(self, path: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let path = path.as_ref();
        let uses = |name: &str| {
            name.split_once('/')
                .is_some_and(|(folder, _)| self.text.contains(&format!("\"{folder}/")))
        };
        let data = FILES
            .iter()
            .filter(|(name, _)| uses(name))
            .map(|(name, bytes)| (path.with_file_name(name), *bytes));
        let mut files: Vec<_> = data
            .filter(|(path, bytes)| !fs::read(path).is_ok_and(|found| found == *bytes))
            .collect();
        files.insert(0, (path.to_owned(), self.text.as_bytes()));
        let snapshot =
            (!self.text.contains("\nsnapshot = false")).then(|| snapshot::path_for(path, None));
        let written: Vec<PathBuf> =
            files.iter().map(|(path, _)| path.clone()).chain(snapshot.clone()).collect();
        if let Some(taken) = written.iter().find(|path| path.symlink_metadata().is_ok()) {
            return Err(Error::file(taken, "it exists already, and is left as it is"));
        }
        files
            .iter()
            .try_for_each(|(path, bytes)| atomic::write(path, |out| out.write_all(bytes)))?;
        let update = RunOptions { snapshots: Snapshots::Update, ..RunOptions::default() };
        match snapshot.map(|_| run([path], &update, &())).transpose()? {
            Some(report) if !report.passed() => Err(Error::input(report)),
            _ => Ok(written),
        }
    }
}
