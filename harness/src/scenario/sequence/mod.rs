//! Carries out a plan's entries on an engine.
//!
//! [`actions`] are what changes a job, the [`journal`] keeps their history and replays it, and
//! [`checks`] are the entries that only look.

mod actions;
mod checks;
mod journal;
mod run;

use std::sync::Arc;

use crate::engine::Engine;
use crate::finding::Check;
use crate::scenario::snapshot::Record;
use crate::scenario::{Origin, Plan, Step, Task};
use crate::state::State;
use crate::{Error, Progress, Result};
use actions::{Checkpoint, Fitted};
use run::Run;

/// What is worth its cost only where it will be shown.
#[derive(Clone, Copy)]
pub struct Wanted {
    /// A snapshot's tables of tensors.
    pub tables: bool,
    /// The charts of the HTML page.
    pub charts: bool,
}

/// What a run came to, as far as it got.
pub struct Outcome {
    pub checks: Vec<Check>,
    pub notes: Vec<String>,
    pub record: Record,
    /// Each job's last state.
    pub states: Vec<(Arc<str>, State)>,
    /// What ended it early, with its place in the file.
    pub error: Option<Error>,
}

pub fn run(plan: &Plan, engine: &dyn Engine, wanted: Wanted, progress: &dyn Progress) -> Outcome {
    Run::new(plan, engine, wanted, progress).complete()
}

/// Refuses, before any training, a file that a `load` will be unable to take.
pub fn preflight(plan: &Plan) -> Result<()> {
    for step in plan.steps.iter().flat_map(Step::certain) {
        if let Task::Load(how, Origin::File(file)) = &step.task {
            let fitted = Fitted::new(
                &plan.model,
                &plan.jobs[step.job],
                &Checkpoint::of_file(&plan.files[*file]),
                how,
            );
            fitted.map_err(|error| {
                error.reworded(|message| plan.source.describe(&step.path, message))
            })?;
        }
    }
    Ok(())
}
