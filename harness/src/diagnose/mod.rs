//! Finds where a difference began, its causes and its effects, from tensors, their history and
//! `observations` of a run.
//!
//! `causes` has one rule for each cause, and a `Case` holds the two states that the rules look at.
//! With a history, `attribution` finds the moments to look at.

mod attribution;
mod case;
mod causes;
mod charts;
mod claims;
mod clue;
mod copies;
mod counters;
mod effects;
mod files;
mod histories;
mod labeled;
mod moves;
pub(crate) mod observations;
mod passes;
pub(crate) mod repairs;
mod replicas;
mod restoration;
mod varied;

pub use crate::finding::Cause;
pub(crate) use charts::charts;
pub(crate) use files::{add_clues, between_files};
pub(crate) use labeled::{Label, LabeledState};
pub(crate) use varied::between_runs;

use crate::compare::{Comparison, Criteria, Difference, Gap, InvalidValues, Pairing, Verdict};
use crate::finding::{Explanation, Finding, First};
use crate::state::Name;
use crate::state::history::Past;
use crate::support::text;
use crate::{Progress, Result};
use attribution::Replay;
use case::{Case, Occasion};

/// The verdict and the tensors that differ, with no replay and no causes.
pub(crate) fn verdict_only(
    subject: LabeledState,
    reference: LabeledState,
    criteria: &Criteria,
) -> Result<Finding> {
    let pairing = Pairing::between(subject.state, reference.state).of_replica(criteria.replica);
    compared(&pairing, [subject.label, reference.label], criteria, &())
}

/// Compares two states, and explains any difference.
pub(crate) fn between(
    subject: LabeledState,
    reference: LabeledState,
    criteria: &Criteria,
    past: Option<&dyn Past>,
    progress: &dyn Progress,
) -> Result<Finding> {
    let pairing = Pairing::between(subject.state, reference.state).of_replica(criteria.replica);
    let labels = [subject.label, reference.label];
    let mut finding = compared(&pairing, labels, criteria, progress)?;
    if finding.tensors.is_empty() {
        return Ok(finding);
    }
    if let Some(mut replay) = past.map(Replay::new)
        && let [Some(a), Some(b)] = [replay.end(subject)?, replay.end(reference)?]
        && !attribution::timeline::align(&replay.moments, [a, b]).is_empty()
    {
        histories::explain(&mut finding, &mut replay, [a, b], &pairing, labels, criteria)?;
    } else {
        solve(&mut finding, &pairing, labels, criteria, Occasion::Unknown)?;
    }
    Ok(finding)
}

/// Compares each replica with replica 0, and explains any difference.
pub(crate) fn among_replicas(
    side: LabeledState,
    criteria: &Criteria,
    past: Option<&dyn Past>,
    progress: &dyn Progress,
) -> Result<Finding> {
    let pairing = Pairing::within(side.state).of_replica(criteria.replica);
    let mut finding =
        compared(&pairing, [side.label, Label::Phrase("replica 0")], criteria, progress)?;
    if !finding.tensors.is_empty() {
        replicas::explain(&mut finding, side, &pairing, criteria, past)?;
    }
    Ok(finding)
}

/// Looks for invalid values in one state, and for replicas that differ. `Equal` means neither.
pub(crate) fn examine(
    side: LabeledState,
    criteria: &Criteria,
    progress: &dyn Progress,
) -> Result<Finding> {
    let pairing = Pairing::within(side.state);
    let comparison = pairing.compare_names(|name| criteria.selects(name), criteria, progress)?;
    let invalid = comparison.shared_invalid.clone();
    let mut finding = finding_of(&pairing, [side.label, Label::Phrase("replica 0")], comparison);
    if !finding.tensors.is_empty() {
        replicas::explain(&mut finding, side, &pairing, criteria, None)?;
    }
    // There is no reference here, so invalid values are a cause even if every replica has them.
    if let Some(at) = finding.remarks.iter().position(|remark| remark.cause == Cause::NON_FINITE) {
        finding.remarks.remove(at).add_to(&mut finding.causes);
    }
    for (name, values) in invalid {
        let tensor = Difference::new(name, 0..finding.replicas, Gap::Described(values.to_string()));
        finding.first.get_or_insert_with(|| First::at(&tensor));
        finding.tensors.push(tensor);
        finding.verdict = Verdict::Different;
    }
    finding.alone = true;
    Ok(finding)
}

/// Adds the causes that the two states show without a history.
fn solve(
    finding: &mut Finding,
    pairing: &Pairing,
    labels: [Label; 2],
    criteria: &Criteria,
    occasion: Occasion,
) -> Result<()> {
    let differences = finding.tensors.clone();
    let mut case = Case::new(pairing, labels, criteria, occasion, &differences);
    finding.add_claims(&case.solve()?, case.remarks);
    finding.effects.extend(effects::normalized_shift(pairing, &differences)?);
    Ok(())
}

fn compared(
    pairing: &Pairing,
    labels: [Label; 2],
    criteria: &Criteria,
    progress: &dyn Progress,
) -> Result<Finding> {
    Ok(finding_of(pairing, labels, pairing.compare(criteria, progress)?))
}

fn finding_of(pairing: &Pairing, labels: [Label; 2], comparison: Comparison) -> Finding {
    Finding {
        sides: labels.map(|label| label.text().into()),
        compared: comparison.compared,
        replicas: pairing.states[0].replicas.len().max(pairing.states[1].replicas.len()),
        remarks: shared_invalid(pairing, &comparison.shared_invalid).into_iter().collect(),
        ..Finding::of(comparison.differences)
    }
}

fn shared_invalid(pairing: &Pairing, invalid: &[(Name, InvalidValues)]) -> Option<Explanation> {
    let (name, values) = invalid.first()?;
    let place = match pairing.states {
        [a, b] if !std::ptr::eq(a, b) => " on both sides",
        [state, _] if state.replicas.len() > 1 => " on every replica",
        _ => "",
    };
    let mut evidence = format!("`{name}` holds {values}{place}.");
    if invalid.len() > 1 {
        evidence +=
            &format!(" In total, {} hold such values.", text::count(invalid.len(), "tensor"));
    }
    let tensors = invalid.iter().map(|(name, _)| name.clone()).collect();
    Some(Explanation { cause: Cause::NON_FINITE, evidence, tensors })
}
