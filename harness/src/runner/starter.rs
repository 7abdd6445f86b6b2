//! Writes a first scenario into a user's folder.

use std::fs;
use std::path::{Path, PathBuf};

use super::bundled::FILES;
use super::{Bundled, RunOptions, Snapshots, run};
use crate::scenario::snapshot;
use crate::support::atomic;
use crate::{Error, Result, script_scenario};

impl Bundled {
    /// Writes it to `path`, with its data and its snapshot if it has any, and gives the paths
    /// written. It replaces no file. It starts no command, so a script gets no snapshot.
    pub fn write(self, path: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let path = path.as_ref();
        let uses = |name: &str| match name.split_once('/') {
            Some(("models", file)) => file.split(['/', '.']).next() == Some(self.name()),
            Some((folder, _)) => self.text().contains(&format!("\"{folder}/")),
            None => name == format!("{}.py", self.name()),
        };
        let data = FILES
            .iter()
            .filter(|(name, _)| uses(name))
            .map(|(name, bytes)| (path.with_file_name(name), *bytes));
        let mut files: Vec<_> = data
            .filter(|(path, bytes)| !fs::read(path).is_ok_and(|found| found == *bytes))
            .collect();
        files.insert(0, (path.to_owned(), self.text().as_bytes()));
        let has_snapshot = !self.text().contains("\nsnapshot = false") && !self.has_script();
        let snapshot = has_snapshot.then(|| snapshot::path_for(path, None));
        let written: Vec<PathBuf> =
            files.iter().map(|(path, _)| path.clone()).chain(snapshot.clone()).collect();
        written.iter().try_for_each(|path| require_free(path))?;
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

/// A scenario to start from, around a training command.
#[derive(Clone, Debug)]
pub struct ScriptStarter(String);

impl ScriptStarter {
    /// `command` is split into words as by a shell. It is not run.
    pub fn new(command: &str) -> Result<Self> {
        script_scenario::starter(command).map(Self)
    }

    /// Its file's text.
    pub fn text(&self) -> &str {
        &self.0
    }

    /// Writes it to `path`. It replaces no file.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        require_free(path.as_ref())?;
        atomic::write(path.as_ref(), |out| out.write_all(self.0.as_bytes()))
    }
}

fn require_free(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(_) => Err(Error::file(path, "it already exists, and was not changed")),
        Err(_) => Ok(()),
    }
}
