//! Writes a bundled scenario into a user's folder.

use std::fs;
use std::path::{Path, PathBuf};

use super::bundled::FILES;
use super::{Bundled, RunOptions, Snapshots, run};
use crate::scenario::snapshot;
use crate::support::atomic;
use crate::{Error, Result};

impl Bundled {
    /// Writes it to `path`, with its data and its snapshot if it has any, and gives the paths
    /// written. It replaces no file.
    pub fn write(self, path: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let path = path.as_ref();
        let uses = |name: &str| {
            name.split_once('/')
                .is_some_and(|(folder, _)| self.text().contains(&format!("\"{folder}/")))
        };
        let data = FILES
            .iter()
            .filter(|(name, _)| uses(name))
            .map(|(name, bytes)| (path.with_file_name(name), *bytes));
        let mut files: Vec<_> = data
            .filter(|(path, bytes)| !fs::read(path).is_ok_and(|found| found == *bytes))
            .collect();
        files.insert(0, (path.to_owned(), self.text().as_bytes()));
        let snapshot =
            (!self.text().contains("\nsnapshot = false")).then(|| snapshot::path_for(path, None));
        let written: Vec<PathBuf> =
            files.iter().map(|(path, _)| path.clone()).chain(snapshot.clone()).collect();
        if let Some(taken) = written.iter().find(|path| path.symlink_metadata().is_ok()) {
            return Err(Error::file(taken, "it already exists, and was not changed"));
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
