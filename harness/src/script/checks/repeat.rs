//! Do two fresh runs agree? They are compared up to the end of the shorter one.

use super::findings::inconclusive;
use super::runs::{Outcome, Runs};
use crate::Result;
use crate::compare::Verdict;
use crate::finding::Finding;
use crate::script::launch::Plan;
use crate::script::observe;
use crate::script::recording::Recording;

pub fn check(runs: &mut Runs) -> Result<Outcome> {
    runs.progress.expect(1);
    let plan = Plan { stop_at_step: runs.options.steps.map(u64::from), ..Plan::default() };
    let first = &runs.straight.recording;
    let mut second = runs.launcher.unnamed(&plan)?.succeeded()?.recording;
    second.rename_like(first);
    if let Some(reason) = &second.incomplete {
        return Ok(Outcome::Ran(inconclusive(format!("In the second run, {reason}."))));
    }
    Ok(Outcome::Ran(between(first, &second)?.unwrap_or_else(|| Finding::new(Verdict::Equal))))
}

/// The finding, if they do not.
pub fn between(first: &Recording, second: &Recording) -> Result<Option<Finding>> {
    observe::of_repeat(first, second).map(|evidence| evidence.diagnose()).transpose()
}
