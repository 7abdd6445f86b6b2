//! Do the ranks train one model, on different data, and evaluate the model that is saved?
//! Any one run shows it.

use super::findings::of_one_run;
use super::runs::{Outcome, Runs};
use crate::Result;
use crate::finding::Finding;
use crate::script::observe;
use crate::script::recording::Recording;

pub fn check(runs: &mut Runs) -> Result<Outcome> {
    let recording = &runs.straight.recording;
    if recording.ranks.len() == 1 {
        return Ok(Outcome::NotRun("The command has one rank. Start it with torchrun.".into()));
    }
    of_one_run(&observe::of_replicas(recording)?).map(Outcome::Ran)
}

/// The finding, if DDP does not keep their parameters equal.
pub fn in_run(run: &Recording) -> Result<Option<Finding>> {
    observe::of_ranks(run).map(|evidence| evidence.diagnose()).transpose()
}
