//! Training that parts although the state which entered it was the same.

use super::timeline::{Moment, Parting, Stage, Timeline};
use super::{convict, counters, entry, inputs, loads, states};
use crate::Result;
use crate::compare::tolerance;
use crate::compare::{Criteria, Verdict};
use crate::diagnose;
use crate::finding::{Cause, Finding, First};
use crate::resume::record::{Kind, Part, Record, Update};
use crate::state::DType;
use crate::state::history::Event;
use crate::support::text::{list, told_apart};

pub fn explain(finding: &mut Finding, timeline: Timeline, Parting { at, stage }: Parting) {
    explain_settings(finding, timeline, at);
    if finding.causes.is_empty() {
        inputs::blame_any_generator(finding, timeline, at);
    }
    if !finding.causes.is_empty() {
        return;
    }
    let has_optimizer = at.rank.objects.values().any(|object| object.kind == Kind::Optimizer);
    let when = at.when();
    let (cause, name, mut evidence) = match stage {
        Stage::Parameters if has_optimizer => (
            None,
            "model",
            format!(
                "Before {when}, parameters changed outside an optimizer's step, and not as in the straight run."
            ),
        ),
        Stage::Parameters => (
            Some(Cause::OPTIMIZER_NOT_RESTORED),
            "model",
            format!(
                "The gradients agree, and other parameters enter {when}. The script updates them by hand, with some state that is lost."
            ),
        ),
        Stage::Forward => (
            None,
            "loss",
            format!("The same model and batch entered {when}, and another loss came out."),
        ),
        Stage::Stepping => (
            None,
            "optimizer",
            format!("In {when}, one run stepped its optimizer where the other did not."),
        ),
        Stage::Gradients => {
            (None, "grad", format!("In {when}, the losses agree and the gradients do not."))
        }
        Stage::Update => (
            Some(Cause::OPTIMIZER_NOT_RESTORED),
            "optimizer",
            format!(
                "In {when}, the optimizer made another update of the same gradients. It has state outside its `state`."
            ),
        ),
    };
    let counters = counters::evidence(timeline);
    evidence += &counters;
    let otherwise =
        if !counters.is_empty() { Cause::DATA_POSITION_NOT_RESTORED } else { Cause::UNEXPLAINED };
    convict(finding, cause.unwrap_or(otherwise), at, name, evidence);
}

/// Blames hyperparameters that differ in the steps after a pass.
pub fn explain_settings(finding: &mut Finding, timeline: Timeline, at: Moment) {
    for [actual, expected] in at.updates() {
        let differing: Vec<_> = actual.other_settings(expected).collect();
        let Some(&(key, _)) = differing.first() else { continue };
        let clauses = differing.iter().map(|&(key, texts)| {
            let [own, right] = match texts.map(str::parse) {
                [Ok(own), Ok(right)] => told_apart([own, right]),
                _ => texts.map(String::from),
            };
            format!("{key} {own} instead of {right}")
        });
        let mut evidence =
            format!("In {}, `{}` used {}.", at.when(), actual.optimizer, list(clauses, 3));
        // PyTorch's schedulers keep the current rate in the optimizer.
        let has_scheduler = at.rank.objects.values().any(|object| object.kind == Kind::Scheduler);
        let is_unloaded = !loads::was_loaded(timeline, at.place, &actual.optimizer);
        let is_rate = differing.iter().any(|(key, _)| key.ends_with("lr"));
        let is_first = timeline.first_step().is_some_and(|first| first.offset == at.offset);
        let is_lost = is_unloaded
            && is_first
            && (has_scheduler || finding.has_cause(Cause::OPTIMIZER_NOT_RESTORED));
        let cause = if is_lost || !is_rate && is_first {
            Cause::OPTIMIZER_NOT_RESTORED
        } else {
            Cause::SCHEDULER_NOT_RESTORED
        };
        if is_lost {
            evidence += " Its `load_state_dict` was never called.";
        } else if has_scheduler
            && is_first
            && at.expected.differing(at.actual, Part::State).next().is_none()
        {
            evidence += " The scheduler's own state came back. Building a scheduler resets the rate, so load the optimizer after that.";
        } else {
            evidence += &counters::evidence(timeline);
        }
        super::corroborate(finding, cause, &evidence);
        convict(finding, cause, at, &format!("optimizer.{key}"), evidence);
    }
}

/// Looks for faults in what does not depend on the weights, which rounding has set apart for good.
pub fn past_rounding(finding: &mut Finding, timeline: Timeline) {
    let mut objects = timeline.expected.ranks[0].objects.values();
    let follows_loss = objects.any(|object| object.class == "ReduceLROnPlateau");
    let mut fault = super::blank(timeline);
    for at in timeline.moments() {
        if inputs::are_other(at) {
            inputs::explain(&mut fault, timeline, at);
        } else if !follows_loss {
            explain_settings(&mut fault, timeline, at);
        }
        if !fault.causes.is_empty() {
            fault.remarks = std::mem::take(&mut finding.causes);
            *finding = fault;
            return;
        }
    }
}

/// Blames the order of a sum, if the gradients after a pass differ only as sums in another order do.
pub fn explain_rounding(
    finding: &mut Finding,
    timeline: Timeline,
    whole: &Record,
    at: Moment,
) -> Result<()> {
    let stored =
        whole.ranks[at.place].passes.get(at.expected.index).map_or(&[][..], |pass| &pass.updates);
    let mut updates = at.actual.updates.iter().zip(stored);
    let Some((Update { values: Some(actual), .. }, Update { values: Some(expected), .. })) =
        updates
            .find(|(actual, expected)| actual.gradients != expected.gradients)
            .filter(|_| timeline.may_be_reordered())
    else {
        return Ok(());
    };
    let rtol = |dtype: &str| match dtype {
        "bf16" => tolerance::reordered_sum(DType::BF16),
        "f16" => tolerance::reordered_sum(DType::F16),
        _ => tolerance::RTOL,
    };
    let criteria = Criteria {
        rtol: actual.iter().map(|value| rtol(&value.dtype)).fold(0.0, f64::max),
        only: vec![crate::support::pattern::Pattern("*".into())],
        ..Criteria::default()
    };
    let states = states::of_values(whole, at.rank, [actual, expected]);
    let [actual, expected] = entry::sides(&states);
    let found = diagnose::after_step(actual, expected, &criteria)?;
    if !found.has_cause(Cause::REDUCTION_ORDER) {
        return Ok(());
    }
    let first = found.first.map(|first| First {
        step: Some(at.step()),
        event: Some(Event::Train),
        ..first
    });
    (finding.verdict, finding.first) = (Verdict::Close, first);
    (finding.causes, finding.tensors) = (found.causes, found.tensors);
    Ok(())
}
