//! Snapshots: one text file for each scenario, against which every later run is held.
//!
//! `docs/snapshots.md` describes the format.

mod location;
mod mismatch;
mod reading;
mod record;
mod table;
mod writing;

pub use location::{folder_for, orphans, path_for};
pub use record::Record;

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use indexmap::IndexMap;

use crate::compare::Verdict;
use crate::finding::Finding;
use crate::support::atomic;
use crate::{Error, Result};
use table::{Table, abridged};

/// The newest version of the text.
const FORMAT: u32 = 1;

/// One scenario's runs, by their matrix labels.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Snapshot(pub IndexMap<String, Kept>);

/// One run, as it is written.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Kept {
    /// A digest of the scenario, and of the files that it reads.
    scenario: String,
    digest: String,
    rows: Vec<KeptRow>,
    tables: Vec<Table>,
}

#[derive(Debug, PartialEq, Eq)]
struct KeptRow {
    entry: usize,
    job: Arc<str>,
    event: Arc<str>,
    step: u64,
    /// By the component's name.
    digests: IndexMap<String, String>,
}

impl Kept {
    pub fn new(record: Record, fingerprint: u64) -> Self {
        let digest = record.digest();
        let rows = record.rows.into_iter().map(|row| {
            let digests = row
                .digests
                .iter()
                .map(|(component, digest)| (component.name().into(), abridged(*digest)));
            KeptRow {
                entry: row.entry,
                job: row.job,
                event: row.event,
                step: row.step,
                digests: digests.collect(),
            }
        });
        Self {
            scenario: format!("{fingerprint:016x}"),
            digest,
            rows: rows.collect(),
            tables: record.tables,
        }
    }

    /// How this run stands to the one on record, if there is one.
    pub fn against(&self, recorded: Option<&Self>) -> Finding {
        let mut finding = match recorded {
            Some(recorded) => mismatch::between(self, recorded),
            None => Finding {
                notes: vec!["there is no snapshot of this run yet".into()],
                ..Finding::new(Verdict::Different)
            },
        };
        finding.sides = ["this run".into(), "the snapshot".into()];
        finding
    }

    /// Whether both are of the same scenario text and files.
    pub fn is_of_same_scenario(&self, other: &Self) -> bool {
        self.scenario == other.scenario
    }
}

impl Snapshot {
    /// A file that is not there holds no runs. So does a damaged one that is `to_be_replaced`,
    /// but never one from a newer release.
    pub fn read(path: &Path, to_be_replaced: bool) -> Result<Self> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            read => read.map_err(|error| Error::file(path, format!("cannot be read: {error}")))?,
        };
        match reading::parse(&encoding_rs::UTF_8.decode(&bytes).0) {
            Ok(snapshot) => Ok(snapshot),
            Err(reading::Fault::Newer(reason)) => Err(Error::file(path, reason)),
            Err(reading::Fault::Damaged(_)) if to_be_replaced => Ok(Self::default()),
            Err(reading::Fault::Damaged(line)) => Err(Error::input(format!(
                "{}:{line}: the snapshot is damaged here, perhaps by a merge; restore it, or write a new one with `--update`",
                path.display()
            ))),
        }
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        atomic::write(path, |out| out.write_all(writing::render(self).as_bytes()))
    }
}
