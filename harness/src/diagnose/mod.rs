//! Where a difference began, why, and to what effect, from tensors and their history alone.
//!
//! `causes` has one rule for each cause, and a `case` puts two states before them. With a history,
//! `attribution` finds the moments at which to do so.

mod attribution;
mod case;
mod causes;
mod charts;
mod claims;
mod copies;
mod effects;
mod labeled;
mod lineages;
mod passes;
mod replicas;
mod restoration;

pub use crate::finding::Cause;
pub(crate) use charts::charts;
pub(crate) use labeled::{Label, LabeledState};

use crate::compare::{Comparison, Criteria, Difference, Gap, InvalidValues, Pairing, Verdict};
use crate::finding::{Explanation, Finding, First};
use crate::state::Name;
use crate::state::history::Past;
use crate::support::text;
use crate::{Progress, Result};
use attribution::Record;
use case::{Case, Load, Occasion};
use passes::Passes;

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
    if let Some(mut record) = past.map(Record::new)
        && let [Some(a), Some(b)] = [record.end(subject)?, record.end(reference)?]
        && !attribution::timeline::align(&record.moments, [a, b]).is_empty()
    {
        lineages::explain(&mut finding, &mut record, [a, b], &pairing, labels, criteria)?;
    } else {
        solve(&mut finding, &pairing, labels, criteria, Occasion::Unknown)?;
    }
    Ok(finding)
}

/// As [`between`], for a subject just restored from the reference by a load that skipped these keys.
pub(crate) fn after_load(
    subject: LabeledState,
    reference: LabeledState,
    skipped: &[String],
    criteria: &Criteria,
) -> Result<Finding> {
    let load = Load { skipped: skipped.to_vec(), ..Load::default() };
    on_occasion(subject, reference, criteria, Occasion::Load(&load))
}

/// As [`between`], for two sides that entered a step with the same state and samples.
pub(crate) fn after_step(
    subject: LabeledState,
    reference: LabeledState,
    criteria: &Criteria,
) -> Result<Finding> {
    let passes =
        Passes { same_weights: true, same_scaler: true, same_state: true, ..Passes::default() };
    let mut finding = on_occasion(subject, reference, criteria, Occasion::Pass(&passes))?;
    finding.excuse_reduction_order(criteria);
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

/// Looks for damage in one state, and for replicas that disagree. `Equal` means neither.
pub(crate) fn examine(
    side: LabeledState,
    criteria: &Criteria,
    progress: &dyn Progress,
) -> Result<Finding> {
    let pairing = Pairing::within(side.state);
    let comparison = pairing.compare_names(|name| criteria.selects(name), criteria, progress)?;
    let damaged = comparison.shared_invalid.clone();
    let mut finding = found(&pairing, [side.label, Label::Phrase("replica 0")], comparison);
    if !finding.tensors.is_empty() {
        replicas::explain(&mut finding, side, &pairing, criteria, None)?;
    }
    // With nothing to hold it against, damage that every replica has is the fault itself.
    if let Some(at) = finding.remarks.iter().position(|remark| remark.cause == Cause::NON_FINITE) {
        finding.remarks.remove(at).add_to(&mut finding.causes);
    }
    for (name, damage) in damaged {
        let tensor = Difference::new(name, 0..finding.replicas, Gap::Described(damage.to_string()));
        finding.first.get_or_insert_with(|| First::at(&tensor));
        finding.tensors.push(tensor);
        finding.verdict = Verdict::Different;
    }
    finding.alone = true;
    Ok(finding)
}

fn on_occasion(
    subject: LabeledState,
    reference: LabeledState,
    criteria: &Criteria,
    occasion: Occasion,
) -> Result<Finding> {
    let pairing = Pairing::between(subject.state, reference.state).of_replica(criteria.replica);
    let labels = [subject.label, reference.label];
    let mut finding = compared(&pairing, labels, criteria, &())?;
    solve(&mut finding, &pairing, labels, criteria, occasion)?;
    Ok(finding)
}

/// Gives a finding the causes that its two states show by themselves.
fn solve(
    finding: &mut Finding,
    pairing: &Pairing,
    labels: [Label; 2],
    criteria: &Criteria,
    occasion: Occasion,
) -> Result<()> {
    let differences = finding.tensors.clone();
    let mut case = Case::new(pairing, labels, criteria, occasion, &differences);
    finding.adopt(&case.solve()?, case.remarks);
    finding.effects.extend(effects::normalisation(pairing, &differences)?);
    Ok(())
}

fn compared(
    pairing: &Pairing,
    labels: [Label; 2],
    criteria: &Criteria,
    progress: &dyn Progress,
) -> Result<Finding> {
    Ok(found(pairing, labels, pairing.compare(criteria, progress)?))
}

fn found(pairing: &Pairing, labels: [Label; 2], comparison: Comparison) -> Finding {
    Finding {
        sides: labels.map(|label| label.text().into()),
        compared: comparison.compared,
        replicas: pairing.states[0].replicas.len().max(pairing.states[1].replicas.len()),
        remarks: shared_invalid(pairing, &comparison.shared_invalid).into_iter().collect(),
        ..Finding::of(comparison.differences)
    }
}

fn shared_invalid(pairing: &Pairing, damaged: &[(Name, InvalidValues)]) -> Option<Explanation> {
    let (name, damage) = damaged.first()?;
    let place = match pairing.states {
        [a, b] if !std::ptr::eq(a, b) => " on both sides",
        [state, _] if state.replicas.len() > 1 => " on every replica",
        _ => "",
    };
    let mut evidence = format!("{name} holds {damage}{place}.");
    if damaged.len() > 1 {
        evidence += &format!(" {} are damaged in all.", text::count(damaged.len(), "tensor"));
    }
    let tensors = damaged.iter().map(|(name, _)| name.clone()).collect();
    Some(Explanation { cause: Cause::NON_FINITE, evidence, tensors })
}
