//! Explains the differences between the replicas of one state.

use super::attribution::{Replay, timeline};
use super::case::{Case, Occasion};
use super::{Label, LabeledState, effects};
use crate::Result;
use crate::compare::{Criteria, Difference, Gap, Pairing, Side, identical};
use crate::finding::{Cause, Finding, First, wording};
use crate::state::Component::{self, *};
use crate::state::Name;
use crate::state::history::{Event, MomentId, Past};
use crate::support::text::{self, fraction};

/// Adds the causes, the first difference and the effects.
pub(super) fn explain(
    finding: &mut Finding,
    side: LabeledState,
    pairing: &Pairing,
    criteria: &Criteria,
    past: Option<&dyn Past>,
) -> Result<()> {
    let history = past.zip(side.moment);
    let evaluated = history.is_some_and(|(past, end)| {
        let moments = past.moments();
        timeline::last_pass(moments, end).is_some_and(|pass| moments[pass].event == Event::Eval)
    });
    let not_selected = |name: &Name| !criteria.selects(name) && name.component().is_model();
    let hidden = pairing.compare_names(not_selected, criteria, &())?.differences;
    // Outputs, gradients and optimizer state depend on the model, even if it was not compared.
    let mut differences = finding.tensors.clone();
    if differences
        .iter()
        .all(|tensor| matches!(tensor.component(), Outputs | Gradients | Optimizer | Ema))
    {
        let feeds = |tensor: &&Difference| tensor.component() == Parameters || evaluated;
        differences.extend(hidden.iter().filter(feeds).cloned());
    }
    let other = match &differences[..] {
        [first, ..] if differences.iter().all(|tensor| tensor.pairs == first.pairs[..1]) => {
            text::replicas(&first.replicas())
        }
        _ => "another replica".into(),
    };
    let labels = [&other, "replica 0"].map(Label::Phrase);
    let mut case = Case::new(pairing, labels, criteria, Occasion::Replicas, &differences);
    let mut claims = case.solve()?;
    // Each replica is meant to have its own generator, data and results.
    if let [.., _, (cause, rest)] = claims.as_slice()
        && *cause == Cause::UNEXPLAINED
        && rest
            .tensors
            .iter()
            .all(|tensor| matches!(tensor.component(), Rng | Data | Outputs | Other))
    {
        let rest = wording::tensors(&rest.tensors);
        finding.notes.push(format!("The replicas also differ in {rest}, which can be intended."));
        claims.pop();
    }
    if let Some(evidence) = disagreement(&case, &hidden, Parameters) {
        finding.add_remark(Cause::REPLICA_WEIGHTS_DIFFER, evidence);
    }
    finding.add_claims(&claims, case.remarks);
    if let (Some((past, end)), Some((_, claim))) = (history, claims.first()) {
        find_first_difference(finding, &Replay::new(past), end, &claim.tensors, criteria)?;
    }
    let effect = if evaluated {
        effects::evaluation(pairing, labels)?
    } else {
        effects::normalized_shift(pairing, &finding.tensors)?
    };
    finding.effects.extend(effect);
    Ok(())
}

/// Finds the moment since which the replicas have differed in the first component of `tensors`.
fn find_first_difference(
    finding: &mut Finding,
    replay: &Replay,
    end: MomentId,
    tensors: &[Difference],
    criteria: &Criteria,
) -> Result<()> {
    let Some(part) = tensors.iter().map(|tensor| tensor.component()).min() else { return Ok(()) };
    let moments = &replay.moments;
    let split =
        |id: &MomentId| moments[*id].digests.0.get(&part).is_some_and(|each| each.len() > 1);
    let ancestry = std::iter::successors(Some(end), |&id| moments[id].parent());
    let since = if part.is_result() {
        timeline::last_pass(moments, end)
    } else {
        ancestry.take_while(split).last()
    };
    replay.visit(since, &mut |id, state| {
        let of_part = |name: &Name| name.component() == part;
        let then = Pairing::within(&state).compare_names(of_part, criteria, &())?.differences;
        if let Some(tensor) = then.first() {
            finding.first = Some(First::at(tensor).in_moment(&moments[id], &moments[id].event));
        }
        let then = [(moments[id].step, effects::MaxDifferences::of(&then))];
        finding.effects.extend(effects::growth(
            &then,
            moments[end].step,
            &effects::MaxDifferences::of(tensors),
        ));
        Ok(())
    })
}

/// How the replicas differ in one part of the state, if they do.
pub(super) fn disagreement(
    case: &Case,
    differences: &[Difference],
    part: Component,
) -> Option<String> {
    let of_part: Vec<_> = differences.iter().filter(|tensor| tensor.component() == part).collect();
    let largest = wording::worst(of_part.iter().copied())?;
    let mut replicas: Vec<_> = of_part.iter().flat_map(|tensor| tensor.replicas()).collect();
    replicas.sort_unstable();
    replicas.dedup();
    let first = &case.pairing.states[0].replicas[0];
    let held = first.keys().filter(|name| name.component() == part);
    let how_far = match &largest.gap {
        Gap::Values { distance, .. } if distance.largest.is_finite() => {
            format!(", by up to {} in `{}`", fraction(distance.relative()), largest.name)
        }
        _ => format!(", such as `{}`", largest.name),
    };
    Some(format!(
        "Replica 0 differs from {} in {}{how_far}.",
        text::replicas(&replicas),
        wording::share(of_part.len(), held.count(), part),
    ))
}

/// A side whose replicas have different gradients after a step.
pub(super) fn side_without_all_reduce(case: &Case) -> Result<Option<Side>> {
    if !matches!(case.occasion, Occasion::Pass(_)) {
        return Ok(None);
    }
    let gradients = case.all.iter().filter(|tensor| tensor.component() == Gradients);
    for name in gradients.map(|tensor| &tensor.name) {
        for side in Side::BOTH {
            let state = case.pairing.states[side];
            let mut arrays = state.replicas.iter().filter_map(|tensors| tensors.get(name));
            let Some(first) = arrays.next() else { continue };
            for array in arrays {
                if !identical(first, array)? {
                    return Ok(Some(side));
                }
            }
        }
    }
    Ok(None)
}
