//! What a snapshot file holds.

use std::sync::Arc;

use indexmap::IndexMap;

use super::record::Record;
use super::table::{Table, shortened};

/// The newest version of the text.
pub const FORMAT: u32 = 1;

/// One scenario's runs, by their matrix labels.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Snapshot(pub IndexMap<String, StoredRun>);

/// One run, as it is written.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct StoredRun {
    /// A digest of the scenario, and of the files that it reads.
    pub(super) scenario: String,
    pub(super) digest: String,
    pub(super) rows: Vec<StoredRow>,
    pub(super) tables: Vec<Table>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct StoredRow {
    pub(super) entry: usize,
    pub(super) job: Arc<str>,
    pub(super) event: Arc<str>,
    pub(super) step: u64,
    /// By the component's name.
    pub(super) digests: IndexMap<String, String>,
}

impl StoredRow {
    /// The entry does not count: adding a check renumbers the entries, and changes no tensor.
    pub fn matches(&self, other: &Self) -> bool {
        (&self.job, &self.event, self.step, &self.digests)
            == (&other.job, &other.event, other.step, &other.digests)
    }
}

impl StoredRun {
    pub fn new(record: &Record, fingerprint: u64) -> Self {
        let digest = record.digest();
        let rows = record.rows.iter().map(|row| {
            let digests = row
                .digests
                .iter()
                .map(|(component, digest)| (component.name().into(), shortened(*digest)));
            StoredRow {
                entry: row.entry,
                job: row.job.clone(),
                event: row.event.clone(),
                step: row.step,
                digests: digests.collect(),
            }
        });
        Self {
            scenario: format!("{fingerprint:016x}"),
            digest,
            rows: rows.collect(),
            tables: record.tables.clone(),
        }
    }

    /// Whether both are of the same scenario text and files.
    pub fn has_same_scenario(&self, other: &Self) -> bool {
        self.scenario == other.scenario
    }
}
