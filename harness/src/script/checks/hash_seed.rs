//! An optimizer that takes its parameters from a `set` loads its state wrongly, unless the new process
//! happens to have the old order. The resumed run must not have that luck.

use super::runs::Runs;
use crate::Result;
use crate::finding::{Cause, Finding};
use crate::script::launch::Plan;
use crate::script::recording::saves::Save;
use crate::script::recording::{Recording, Sign, signs};

/// All of them give the old order to a set of two names once in a thousand times.
const SEEDS: u32 = 10;

/// Whether the user has fixed `PYTHONHASHSEED`.
pub fn is_fixed() -> bool {
    std::env::var("PYTHONHASHSEED").is_ok_and(|seed| seed.parse::<u32>().is_ok())
}

/// The digest of the order, and the name of a set that has it.
fn order(recording: &Recording) -> Option<(&str, Option<&String>)> {
    let first = recording.ranks.first()?;
    signs!(first, Sign::ParameterOrder { order, set } => (order.as_str(), set.as_ref())).next()
}

fn differ(a: &Recording, b: &Recording) -> bool {
    order(a).zip(order(b)).is_some_and(|(a, b)| a.0 != b.0)
}

/// A seed with which a resumed run has another order than `saver`, if there is a sign that it can.
pub fn for_other_order(runs: &mut Runs, saver: &Recording, save: &Save) -> Result<Option<u32>> {
    let follows_set = |recording| order(recording).is_some_and(|(_, set)| set.is_some());
    let varies = differ(&runs.straight.recording, saver);
    if is_fixed() || !(varies || follows_set(saver)) {
        return Ok(None);
    }
    let mut found = None;
    for seed in 1..=SEEDS {
        runs.progress.expect(1);
        let plan = Plan { hash_seed: Some(seed), stop_at_pass: Some(0), ..Plan::default() };
        let trial = runs.launcher.repaired(&plan, save)?.recording;
        found = differ(&trial, saver).then_some(seed);
        // A sorted list has the order of its set only by chance.
        if found.is_some() || !(varies || order(&trial).is_some_and(|(_, set)| set.is_some())) {
            break;
        }
    }
    runs.launcher.restore_kept()?;
    Ok(found)
}

/// Names the source, where the state went to the wrong parameters because of their order.
pub fn explain(finding: &mut Finding, saver: &Recording, resumed: &Recording) {
    let Some(cause) = finding.causes.iter_mut().find(|one| one.cause == Cause::PERMUTED) else {
        return;
    };
    if !differ(saver, resumed) {
        return;
    }
    cause.evidence +=
        " The optimizer has its parameters in another order than in the run that saved.";
    if let Some((_, Some(set))) = order(saver) {
        cause.evidence += &format!(" It is that of the set `{set}`, which is new in each process.");
        finding.sources.insert(set.clone());
    }
}
