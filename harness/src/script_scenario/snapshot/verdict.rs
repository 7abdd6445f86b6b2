//! Makes the runs for a snapshot, and gives the verdict on one.

use super::exact::{self, changes, sentence};
use super::recorded::Recorded;
use super::rounding;
use super::stored::StoredRun;
use crate::compare::Verdict;
use crate::finding::{Cause, Finding};
use crate::script::Options;
use crate::script::checks::checklist::{self, CheckOptions};
use crate::script::checks::exact::record as record_steps;
use crate::script_scenario::command::announce;
use crate::support::text::count;
use crate::{Progress, Result};

/// A run, or the finding that it supports no verdict.
pub type Attempt = std::result::Result<Recorded, Box<Finding>>;

pub fn record(options: &Options, progress: &dyn Progress) -> Result<Attempt> {
    announce(options, progress);
    attempt(options, "recorded", progress)
}

fn attempt(options: &Options, name: &str, progress: &dyn Progress) -> Result<Attempt> {
    Ok(Recorded::new(record_steps(options, name, progress)?).map_err(|reason| {
        let notes = vec![format!("In the {name} run, {reason}.")];
        Box::new(Finding { notes, ..Finding::new(Verdict::Inconclusive) })
    }))
}

/// Runs the command again. If that gives other bits, the `repeat` check searches for the source.
pub fn why_unrepeatable(
    first: &Recorded,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Option<Finding>> {
    let second = match attempt(options, "second", progress)? {
        Ok(second) => second,
        Err(finding) => return Ok(Some(*finding)),
    };
    let difference = other_ranks(&second.stored, &first.stored)
        .or_else(|| exact::difference(&second, &first.stored));
    let Some(difference) = difference else { return Ok(None) };
    let only_repeat = CheckOptions::choosing(options.clone(), &["repeat".into()], &[]);
    let mut finding = checklist::run(&only_repeat, progress)?.0.summary();
    // That check reads samples of the tensors, and may see nothing.
    if finding.verdict <= Verdict::Close {
        finding = Finding { notes: Vec::new(), ..difference };
        finding.sources.extend(finding.first.iter().map(|first| first.tensor.clone()));
        finding.add_cause(Cause::NONDETERMINISTIC, "Two fresh runs give different bits.");
    }
    finding.notes.push("A script that does not repeat itself can have no snapshot.".into());
    finding.sides = ["the second run".into(), "the first run".into()];
    Ok(Some(Finding { framework: Some("PyTorch"), ..finding }))
}

/// Holds a run against its snapshot.
pub fn compare(run: &Recorded, earlier: &StoredRun) -> Finding {
    let now = &run.stored;
    let environment = changes(&now.environment, &earlier.environment);
    let changed = format!("The environment has changed: {}.", sentence(&environment));
    // Python's own version decides no rounding.
    let may_round_otherwise = environment.keys().any(|key| *key != "python");
    let mut finding = match other_ranks(now, earlier) {
        Some(finding) => finding,
        None => match exact::difference(run, earlier) {
            None => Finding { compared: now.tensors.len(), ..Finding::new(Verdict::Equal) },
            Some(difference) if may_round_otherwise => by_figures(now, earlier, difference),
            Some(difference) => difference,
        },
    };
    let settings = changes(&now.settings, &earlier.settings);
    match finding.verdict {
        Verdict::Close => finding.warnings.push(format!(
            "{changed} So the bits differ, and a change that is as small as rounding is not seen. \
             Write the snapshot in the environment that checks it."
        )),
        Verdict::Equal if !environment.is_empty() => {
            finding.notes.push(format!("{changed} The bits are still the same."))
        }
        Verdict::Equal => {}
        _ => {
            if !settings.is_empty() {
                finding.notes.push(format!("Among the hyperparameters, {}.", sentence(&settings)));
            }
            finding.notes.push(match environment.is_empty() {
                true => "The environment is the same, so the script, its data or its arguments \
                         have changed. If that is intended, update the snapshot."
                    .into(),
                false => changed,
            });
        }
    }
    finding.sources.extend(finding.first.iter().map(|first| first.tensor.clone()));
    finding.replicas = now.ranks();
    finding.sides = ["this run".into(), "the snapshot".into()];
    finding
}

/// Another machine's rounding shows in the first step. If that step has the same bits, a later
/// difference is probably a change, however small it is.
fn by_figures(now: &StoredRun, earlier: &StoredRun, difference: Finding) -> Finding {
    let by_figures = rounding::judge(now, earlier);
    let step = difference.first.as_ref().and_then(|first| first.step);
    if step.is_some_and(|step| step <= 1) {
        return by_figures;
    }
    let mut finding = difference;
    if step.is_some() && by_figures.verdict != Verdict::Different {
        finding.verdict = Verdict::Inconclusive;
        finding.notes.push(
            "The difference is small, but the steps before it have the same bits. So it is \
             probably a change, and not this environment's rounding."
                .into(),
        );
    }
    finding
}

fn other_ranks(now: &StoredRun, earlier: &StoredRun) -> Option<Finding> {
    let note = format!("The run has {}, and had {}.", count(now.ranks(), "rank"), earlier.ranks());
    (now.ranks() != earlier.ranks())
        .then(|| Finding { notes: vec![note], ..Finding::new(Verdict::Different) })
}
