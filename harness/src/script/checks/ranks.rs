//! Do the ranks train one model? Any one run shows it.

use super::runs::{Outcome, Runs};
use crate::Result;
use crate::compare::Verdict;
use crate::finding::Finding;
use crate::script::observe;
use crate::script::recording::Recording;

pub fn check(runs: &mut Runs) -> Result<Outcome> {
    let recording = &runs.straight.recording;
    if recording.ranks.len() == 1 {
        return Ok(Outcome::NotRun("The command has one rank. Start it with torchrun.".into()));
    }
    Ok(Outcome::Ran(in_run(recording)?.unwrap_or_else(|| Finding::new(Verdict::Equal))))
}

/// The finding, if they do not.
pub fn in_run(run: &Recording) -> Result<Option<Finding>> {
    observe::of_ranks(run).map(|evidence| evidence.diagnose()).transpose()
}
