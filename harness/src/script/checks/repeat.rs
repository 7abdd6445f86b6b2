//! Do two fresh runs agree, and if not, what is the source? They are compared up to the end of the
//! shorter one.

use std::rc::Rc;

use super::findings::inconclusive;
use super::hash_seed;
use super::runs::{Outcome, Runs};
use crate::Result;
use crate::compare::Verdict;
use crate::diagnose::observations::Variation;
use crate::finding::Finding;
use crate::script::launch::{Plan, Run};
use crate::script::observe::repeat::{Divergence, continues};
use crate::script::recording::Recording;

pub fn check(runs: &mut Runs) -> Result<Outcome> {
    if runs.was_repeated {
        return Ok(Outcome::Ran(Finding::new(Verdict::Equal)));
    }
    let second = &second(runs)?.recording;
    let finding = if !runs.launcher.has_own_folder() && continues(&runs.straight.recording, second)
    {
        inconclusive(
            "The second run did not start as the first did: it seems to resume from the first one's \
             files. Pass {out}, a new folder for each run, as the script's output folder.",
        )
    } else if let Some(reason) = &second.incomplete {
        inconclusive(format!("In the second run, {reason}."))
    } else {
        difference(runs, second)?.unwrap_or_else(|| Finding::new(Verdict::Equal))
    };
    Ok(Outcome::Ran(finding))
}

/// A second run like the straight one. It is made once.
fn second(runs: &mut Runs) -> Result<Rc<Run>> {
    if let Some(run) = &runs.second {
        return Ok(run.clone());
    }
    let plan = Plan { stop_at_step: runs.options.steps.map(u64::from), ..Plan::default() };
    let run = Rc::new(runs.fresh(&plan)?.succeeded()?);
    Ok(runs.second.insert(run).clone())
}

/// The finding, if a second fresh run has diverged from the straight one by `pass`.
pub fn difference_by(runs: &mut Runs, pass: usize) -> Result<Option<Finding>> {
    let second = &second(runs)?.recording;
    match Divergence::between(&runs.straight.recording, second) {
        Some(divergence) if divergence.pass() <= pass => difference(runs, second),
        _ => Ok(None),
    }
}

pub fn agree(first: &Recording, second: &Recording) -> bool {
    Divergence::between(first, second).is_none()
}

/// The finding, if another fresh run differs from the straight one. The search for the source is
/// made once, and its runs replace what `{out}` holds.
pub fn difference(runs: &mut Runs, other: &Recording) -> Result<Option<Finding>> {
    let straight = runs.straight.clone();
    let Some(divergence) = Divergence::between(&straight.recording, other) else { return Ok(None) };
    if runs.unrepeatable.is_none() {
        let variation = match divergence.generators() {
            None => search(runs, divergence.pass())?,
            generators => generators,
        };
        let sources = variation.iter().flat_map(Variation::sources).collect();
        runs.unrepeatable = Some(Finding { sources, ..divergence.evidence(variation).diagnose()? });
    }
    Ok(runs.unrepeatable.clone())
}

/// Makes two short runs with one hash seed, which record every layer around `pass`.
fn search(runs: &mut Runs, pass: usize) -> Result<Option<Variation>> {
    let has_hash_seed = hash_seed::is_fixed();
    // What differs only now and then must have the time to do so again.
    let last =
        (2 * pass + 8).min(runs.straight.recording.passes() - usize::from(runs.straight.halted));
    let plan = Plan {
        layers_at: (pass.saturating_sub(2)..pass + 4).collect(),
        hash_seed: (!has_hash_seed).then_some(0),
        stop_at_pass: Some(last),
        ..Plan::default()
    };
    let [first, second] = [runs.fresh(&plan)?, runs.fresh(&plan)?];
    let is_usable = |run: &Run| {
        run.failure.is_none() && run.recording.incomplete.is_none() && run.recording.passes() > pass
    };
    if !is_usable(&first) || !is_usable(&second) {
        return Ok(None);
    }
    Ok(match Divergence::between(&first.recording, &second.recording) {
        Some(divergence) => divergence.in_detail(),
        None if has_hash_seed => None,
        None => Some(Variation::HashSeed { steps: first.recording.steps_before(last) }),
    })
}
