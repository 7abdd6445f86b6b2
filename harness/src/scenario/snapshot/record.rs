//! What a snapshot keeps of one run, gathered while it runs.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::table::{Table, joined};
use crate::Result;
use crate::state::history::{Event, Moment};
use crate::state::{Component, State};

/// The event of the one row that covers all the resumed runs of a sweep.
pub const SWEEP: &str = "sweep";

pub struct Record {
    pub rows: Vec<Row>,
    pub tables: Vec<Table>,
    /// Whether the sequence ran to its end.
    pub is_complete: bool,
    /// The jobs that have had a table; none where tables are not wanted.
    jobs_with_tables: Option<HashSet<Arc<str>>>,
}

/// A job just after something was done to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub entry: usize,
    pub job: Arc<str>,
    pub event: Arc<str>,
    pub step: u64,
    /// Each component's digest, over all the replicas.
    pub digests: BTreeMap<Component, u64>,
}

/// A length to which a record can be cut back.
pub struct Mark([usize; 2]);

impl Record {
    pub fn new(with_tables: bool) -> Self {
        Self {
            rows: Vec::new(),
            tables: Vec::new(),
            is_complete: false,
            jobs_with_tables: with_tables.then(HashSet::new),
        }
    }

    /// Adds a row, and after a job's first step a table. A save changes nothing, and adds neither.
    pub fn add(&mut self, moment: &Moment, state: &State) -> Result<()> {
        let event = match moment.event {
            Event::Save => return Ok(()),
            Event::Build => "build",
            Event::Train => "train",
            Event::Forward => "forward",
            Event::Eval => "eval",
            Event::Load { .. } => "load",
            Event::Copy => "copy",
            Event::Edit => "edit",
        };
        self.rows.push(Row::of(moment, event));
        let is_step = matches!(moment.event, Event::Train | Event::Forward);
        if is_step
            && self.jobs_with_tables.as_mut().is_some_and(|jobs| jobs.insert(moment.job.clone()))
        {
            self.add_table(moment, state)?;
        }
        Ok(())
    }

    /// Covers many moments with one row: a new one, or the `last` one again. A sweep's resumed
    /// runs would otherwise need a quadratic number of rows.
    pub fn fold(&mut self, moments: &[Moment], into_last: bool) {
        let Some(last) = moments.last() else { return };
        let earlier = self.rows.pop_if(|_| into_last).map(|row| row.digests).unwrap_or_default();
        let mut row = Row { digests: earlier, ..Row::of(last, SWEEP) };
        for (component, digest) in moments.iter().flat_map(|moment| Row::of(moment, "").digests) {
            let sum = row.digests.entry(component).or_default();
            *sum = joined(&[*sum, digest]);
        }
        self.rows.push(row);
    }

    /// Adds a table of the job's tensors, unless this state already has one.
    pub fn add_table(&mut self, moment: &Moment, state: &State) -> Result<()> {
        if self.jobs_with_tables.is_some() {
            let table = Table::of(moment, state)?;
            let latest = self.tables.iter().rfind(|known| known.job == table.job);
            self.tables.extend(
                latest.is_none_or(|latest| latest.tensors != table.tensors).then_some(table),
            );
        }
        Ok(())
    }

    pub fn mark(&self) -> Mark {
        Mark([self.rows.len(), self.tables.len()])
    }

    pub fn rewind(&mut self, Mark([rows, tables]): Mark) {
        self.rows.truncate(rows);
        self.tables.truncate(tables);
        self.jobs_with_tables
            .iter_mut()
            .for_each(|jobs| jobs.retain(|job| self.tables.iter().any(|table| table.job == *job)));
    }

    /// A digest of every tensor of every replica after every step.
    pub fn digest(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        for (component, digest) in self.rows.iter().flat_map(|row| &row.digests) {
            hasher.update(component.name().as_bytes()).update(&digest.to_le_bytes());
        }
        hasher.finalize().to_hex()[..32].into()
    }
}

impl Row {
    fn of(moment: &Moment, event: &str) -> Self {
        let digests = moment
            .digests
            .0
            .iter()
            .map(|(component, digests)| (*component, joined(digests)))
            .collect();
        Self {
            entry: moment.entry,
            job: moment.job.clone(),
            event: event.into(),
            step: moment.step,
            digests,
        }
    }
}
