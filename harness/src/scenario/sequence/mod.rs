//! Runs a plan's entries on an engine.
//!
//! [`actions`] are what changes a job, the [`journal`] keeps their history and replays it, and
//! [`checks`] are the entries that only look.

mod actions;
mod checks;
mod journal;
mod recorder;
mod replay_points;
mod run;

pub use run::{Extras, run};

use crate::Result;
use crate::scenario::{Origin, Plan, PlannedEntry, PlannedKind};
use actions::{Checkpoint, MatchedCheckpoint};

/// Refuses, before any training, a file that does not fit its `load`.
pub fn preflight(plan: &Plan) -> Result<()> {
    for entry in plan.entries.iter().flat_map(PlannedEntry::required) {
        if let PlannedKind::Load(how, Origin::File(file)) = &entry.kind {
            let matched = MatchedCheckpoint::new(
                &plan.model,
                &plan.jobs[entry.job],
                &Checkpoint::of_file(&plan.files[*file]),
                how,
            );
            matched.map_err(|error| {
                error.reworded(|message| plan.source.describe(&entry.path, message))
            })?;
        }
    }
    Ok(())
}
