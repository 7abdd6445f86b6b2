//! Explains the differences between two states that have a history.

use super::Label;
use super::attribution::{self, Origin, Replay, timeline};
use super::case::{Case, Occasion};
use super::effects::{self, MaxDifferences};
use crate::Result;
use crate::compare::{Criteria, Pairing};
use crate::finding::{Cause, Finding};
use crate::state::history::{Event, MomentId};
use crate::state::names;

/// Adds the causes, the first difference and the effects.
pub(super) fn explain(
    finding: &mut Finding,
    replay: &mut Replay,
    ends: [MomentId; 2],
    pairing: &Pairing,
    labels: [Label; 2],
    criteria: &Criteria,
) -> Result<()> {
    let differences = finding.tensors.clone();
    let same_rate = pairing
        .compare_names(|name| names::is_scheduled(name), criteria, &())?
        .differences
        .is_empty();
    let mut attribution =
        attribution::attribute(replay, ends, same_rate, labels, &differences, criteria)?;
    attribution.causes.sort_by_key(|origin| origin.first.step);
    let first = attribution.causes.first().map(|origin| origin.first.clone());

    // If no rule matched where the difference began, one may still match the final states.
    let named = attribution.causes.iter().any(|origin| origin.cause != Cause::UNEXPLAINED);
    let mut case = Case::new(pairing, labels, criteria, Occasion::Downstream, &differences);
    let mut late = case.solve()?;
    if named {
        // Invalid values that follow another cause are its effect.
        let invalid = late.iter().find(|(cause, _)| *cause == Cause::NON_FINITE);
        attribution.remarks.extend(invalid.map(|(cause, claim)| claim.explanation(*cause)));
        late =
            Case::new(pairing, labels, criteria, Occasion::Downstream, &attribution.unattributed)
                .solve()?;
    } else if late
        .iter()
        .all(|(cause, _)| [Cause::ROUNDING, Cause::STATISTICS_DIFFER].contains(cause))
    {
        attribution.causes.clear();
    }
    let layers = attribution.causes.iter().filter_map(|origin| origin.first.layer.as_ref());
    finding.sources.extend(layers.map(|layer| layer.name.clone()));
    let early = attribution.causes.into_iter().map(|Origin { cause, claim, .. }| (cause, claim));
    let mut claims: Vec<_> = early.chain(late).collect();
    claims.sort_by_key(|(cause, _)| [Cause::REDUCTION_ORDER, Cause::UNEXPLAINED].contains(cause));
    finding.add_claims(&claims, [attribution.remarks, case.remarks].concat());
    finding.first = first.or(finding.first.take());
    finding.accept_reduction_order(criteria);

    let moments = &replay.moments;
    let [step, other_step] = ends.map(|end| moments[end].step);
    let passes = timeline::last_passes(moments, ends);
    if let Some(first) = &finding.first
        && let Some(since) = first.step
        && step == other_step
    {
        finding.effects.extend(effects::growth(
            &attribution.sizes,
            step,
            &MaxDifferences::of(&differences),
        ));
        let in_step = first.event == Some(Event::Train);
        let since = since.saturating_sub(in_step.into());
        let loss = effects::training_loss(moments, ends, since, labels);
        finding.effects.extend(loss.filter(|_| !attribution.different_batches));
    }
    finding.effects.extend(match passes {
        Some([pass, _]) if moments[pass].event == Event::Eval => {
            effects::evaluation(pairing, labels)?
        }
        _ => effects::normalized_shift(pairing, &differences)?,
    });
    Ok(())
}
