//! What is done with a scenario's snapshot file, whatever kind of snapshot it holds.

use std::path::Path;

use super::discovery::ScenarioFile;
use super::{RunOptions, Snapshots};
use crate::report::ScenarioResult;
use crate::{Error, Result};

impl ScenarioFile {
    /// The snapshot's path, if it is to be read or written.
    pub fn snapshot_in_use(&self, is_wanted: bool, options: &RunOptions) -> Result<Option<&Path>> {
        if !is_wanted || options.snapshots == Snapshots::Ignore {
            return Ok(None);
        }
        let Some(other) = &self.same_snapshot else { return Ok(Some(&self.snapshot)) };
        let (snapshot, other) = (self.snapshot.display(), other.display());
        Err(Error::file(&self.path, format!("it would share the snapshot {snapshot} with {other}")))
    }

    /// Calls `write` if every run has passed and the snapshot would change. `warning` ends the note
    /// that says so.
    pub fn update_snapshot(
        &self,
        results: &mut [ScenarioResult],
        is_up_to_date: bool,
        warning: &str,
        write: impl FnOnce(&Path) -> Result<()>,
    ) {
        let path = self.snapshot.display();
        let note = if !results.iter().all(ScenarioResult::passed) {
            self.not_updated()
        } else if is_up_to_date {
            format!("{path} is up to date")
        } else if let Err(error) = write(&self.snapshot) {
            return results[0].error = Some(error);
        } else {
            format!("wrote {path}{warning}")
        };
        results[0].notes.push(note);
    }

    pub fn not_updated(&self) -> String {
        format!("{} was not updated, because the scenario does not pass", self.snapshot.display())
    }

    /// A note on a snapshot that the scenario no longer wants.
    pub fn orphan_file(&self, is_wanted: bool) -> Option<String> {
        (!is_wanted && self.same_snapshot.is_none() && self.snapshot.exists()).then(|| {
            format!("{} is an orphan: the scenario has `snapshot = false`", self.snapshot.display())
        })
    }

    /// A note on each of the snapshot's runs that is not planned.
    pub fn orphan_runs<'a>(
        &self,
        stored: impl Iterator<Item = &'a String>,
        is_planned: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let name = &self.name;
        let note = |label| {
            format!(
                "the snapshot's run `{name}{label}` is an orphan: the matrix no longer gives it"
            )
        };
        stored.filter(|label| !is_planned(label)).map(note).collect()
    }
}
