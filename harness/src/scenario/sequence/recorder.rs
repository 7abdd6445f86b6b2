//! Performs actions, and keeps what the history, the snapshot and the report need of them.

use indexmap::IndexSet;

use super::actions::{Action, LoadSource, Performed};
use super::journal::{JobState, Journal};
use crate::scenario::PlannedEntry;
use crate::scenario::snapshot::Record;
use crate::state::history::{MomentId, Past};
use crate::{Progress, Result};

pub struct Recorder<'a> {
    pub journal: Journal<'a>,
    pub record: Record,
    pub notes: IndexSet<String>,
    pub progress: &'a dyn Progress,
    /// How many more checks may have charts, each of which costs a replay.
    pub charts_left: usize,
}

impl<'a> Recorder<'a> {
    /// Performs an action, and keeps its notes for the report.
    pub fn act(
        &mut self,
        current: &mut JobState,
        entry: &PlannedEntry,
        action: Action<'a>,
        from: Option<(LoadSource, MomentId)>,
    ) -> Result<Performed> {
        let job = &self.journal.executor.plan.jobs[current.job];
        if matches!(action, Action::Train { .. })
            && job.depends_on_unset_sync_gradient(
                &self.journal.executor.plan.model,
                &current.replicas.state,
            )?
        {
            self.notes.insert(format!(
                "set `sync_batch_norm_gradient` for `{}`: its replicas share batch statistics and \
                 hold different γ. This run used \"exact\", the true gradient. \"pytorch\" gives \
                 that of PyTorch's SyncBatchNorm, which is different here",
                job.name
            ));
        }
        let done = self.journal.act(current, entry.number, action, from)?;
        self.progress.advance(u64::from(matches!(action, Action::Train { .. } | Action::Forward)));
        self.notes.extend(
            done.remark.iter().map(|remark| format!("the load of entry {} {remark}", entry.number)),
        );
        Ok(done)
    }

    /// Adds a job's latest moment to what the snapshot covers.
    pub fn add_to_snapshot(&mut self, current: &JobState) -> Result<()> {
        self.record.add(&self.journal.moments()[current.moment], &current.replicas.state)
    }
}
