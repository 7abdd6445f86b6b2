//! The records of the runs, set against each other.
//!
//! `timeline` lines two runs up and finds where their training parts. `entry` compares the state
//! that enters the first resumed step, and `ending` the final checkpoints. The others each explain
//! one way of parting.

mod counters;
mod drift;
mod ending;
mod entry;
mod fresh;
mod inputs;
mod loads;
mod states;
mod step;
mod timeline;

pub use fresh::{between_fresh_runs, replicas_of_ddp};
pub use timeline::Timeline;

use super::record::Record;
use super::run::Run;
use super::saves::Save;
use crate::Result;
use crate::compare::{Difference, Gap, Verdict};
use crate::finding::{Cause, Finding, First};
use states::Scope;
use timeline::{Moment, Parting, Stage};

const SIDES: [&str; 2] = ["the resumed run", "the straight run"];

pub fn inconclusive(reason: String) -> Finding {
    Finding { notes: vec![reason], ..Finding::new(Verdict::Inconclusive) }
}

/// Compares a resumed run with the straight one. `whole` is a fresh run that stored its state there.
pub fn resumption(
    timeline: Timeline,
    whole: &Record,
    runs: [&Run; 2],
    save: &Save,
) -> Result<Finding> {
    if !whole.is_whole_at(timeline.from) || !timeline.actual.is_whole_at(timeline.start) {
        return Ok(inconclusive(
            "The state entering the first resumed step could not be stored.".into(),
        ));
    }
    if let Some(finding) = loads::fresh_start(timeline) {
        return Ok(finding);
    }
    let parting = timeline.parting();
    // A pass that gives the same loss has shown that what it read makes no difference.
    let is_felt = parting.is_some_and(|parting| parting.stage == Stage::Forward);
    let mut finding =
        entry::compare(timeline, whole, if is_felt { Scope::Felt } else { Scope::Lasting })?;
    if let Some(parting) = parting {
        explain(&mut finding, timeline, whole, parting)?;
    }
    if finding.verdict == Verdict::Close {
        // Rounding is no fault, and must not hide one.
        step::past_rounding(&mut finding, timeline);
    } else if finding.causes.is_empty() {
        drift::explain(&mut finding, timeline);
    }
    if runs[0].failure.is_none() {
        ending::compare(&mut finding, timeline, runs)?;
    }
    finding.effects.splice(..0, timeline.effect_on_loss());
    fresh::replicas_by_hand(&mut finding, timeline.expected);
    inputs::remark_on_generators(&mut finding, timeline);
    let is_said = |text: &String| finding.causes.iter().any(|one| one.evidence.contains(text));
    let counters = counters::restarted(timeline).filter(|text| !is_said(text));
    finding.notes.extend(counters);
    finding.notes.extend(timeline.repeated_steps(save.landed));
    Ok(finding)
}

/// Looks further afield for as long as nothing explains why the training parts.
fn explain(
    finding: &mut Finding,
    timeline: Timeline,
    whole: &Record,
    parting: Parting,
) -> Result<()> {
    let Parting { at, stage } = parting;
    match stage {
        Stage::Forward => inputs::explain(finding, timeline, at),
        Stage::Gradients if finding.causes.is_empty() => {
            step::explain_rounding(finding, timeline, whole, at)?
        }
        _ => {}
    }
    let wider = match stage {
        Stage::Forward => Some(Scope::All),
        Stage::Stepping | Stage::Gradients => Some(Scope::Accumulated),
        Stage::Parameters | Stage::Update => None,
    };
    if let Some(scope) = wider.filter(|_| finding.causes.is_empty()) {
        *finding = entry::compare(timeline, whole, scope)?;
    }
    if finding.causes.is_empty() {
        step::explain(finding, timeline, parting);
    }
    Ok(())
}

/// Adds what a resumed run lost to the finding that fresh runs differ. `timeline` sets it against
/// the very run that saved, and only the state entering the first step says anything.
pub fn despite(mut unrepeatable: Finding, timeline: Timeline) -> Result<Finding> {
    if timeline.expected.is_whole_at(timeline.from) && timeline.actual.is_whole_at(timeline.start) {
        let entry = entry::compare(timeline, timeline.expected, Scope::Lasting)?;
        if entry.causes.is_empty() {
            let note = "The resumed run did get back the modules, optimizers, schedulers and scalers of the run that saved.";
            unrepeatable.notes.push(note.into());
        }
        unrepeatable.causes.extend(entry.causes);
        unrepeatable.tensors.extend(entry.tensors);
    }
    Ok(unrepeatable)
}

/// A finding with no difference in it yet.
fn blank(timeline: Timeline) -> Finding {
    let replicas = timeline.expected.ranks.len();
    Finding { sides: SIDES.map(String::from), replicas, ..Finding::new(Verdict::Equal) }
}

/// Adds a cause that digests show, where no whole tensor is at hand. `name` is what differs.
fn convict(finding: &mut Finding, cause: Cause, at: Moment, name: &str, evidence: String) {
    let (step, replica) = (Some(at.expected.steps), at.rank.number);
    if finding.verdict < Verdict::Different {
        finding.first = Some(First { step, replica, tensor: name.into(), ..First::default() });
    }
    finding.verdict = Verdict::Different;
    if finding.tensors.iter().all(|tensor| &*tensor.name != name) {
        let gap = Gap::Described(format!("differs in step {}", at.step()));
        finding.tensors.push(Difference::new(name, [replica], gap));
    }
    finding.add_cause(cause, evidence);
}

/// Appends a sentence to the evidence for a cause, if that was found.
fn corroborate(finding: &mut Finding, cause: Cause, sentence: &str) {
    for explanation in finding.causes.iter_mut().filter(|one| one.cause == cause) {
        explanation.evidence += &format!(" {sentence}");
    }
}
