//! Do the ranks train one model, on different data, and evaluate the model that is saved?
//! Any one run shows it, except whether a script masks the samples that its evaluation repeats, and
//! whether the same indices are the same samples.

use super::findings::of_one_run;
use super::runs::{Outcome, Runs};
use crate::Result;
use crate::diagnose::observations::{Fact, RankFact};
use crate::finding::Finding;
use crate::script::launch::Plan;
use crate::script::observe;
use crate::script::recording::Recording;

pub fn check(runs: &mut Runs) -> Result<Outcome> {
    let recording = &runs.straight.clone().recording;
    if recording.ranks.len() == 1 {
        return Ok(Outcome::NotRun("The command has one rank. Start it with torchrun.".into()));
    }
    let mut evidence = observe::of_replicas(recording)?;
    if let Some(repeats) = observe::doubtful_repeats(recording) {
        let stop_at_pass = Some(repeats.before);
        let altered = runs.fresh(&Plan {
            alteration: Some(repeats.clone()),
            stop_at_pass,
            ..Plan::default()
        })?;
        if observe::are_masked(&repeats, recording, &altered.recording) {
            evidence
                .observations
                .retain(|one| !matches!(one.fact, Fact::Ranks(RankFact::RepeatedSamples(_))));
        }
    }
    if observe::have_same_indices(recording) {
        let plan = Plan { plain_samples: true, stop_at_pass: Some(0), ..Plan::default() };
        let plain = runs.fresh(&plan)?;
        evidence.observations.extend(observe::same_samples(recording, &plain.recording));
    }
    of_one_run(&evidence).map(Outcome::Ran)
}

/// The finding, if DDP does not keep their parameters equal.
pub fn in_run(run: &Recording) -> Result<Option<Finding>> {
    observe::of_ranks(run).map(|evidence| evidence.diagnose()).transpose()
}
