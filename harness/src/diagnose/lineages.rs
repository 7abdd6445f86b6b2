//! Two states with a history: what the story of their lineages means for a finding.

use super::Label;
use super::attribution::{self, Origin, Record, timeline};
use super::case::{Case, Occasion};
use super::effects::{self, Widths};
use crate::Result;
use crate::compare::{Criteria, Pairing};
use crate::finding::{Cause, Finding};
use crate::state::history::{Event, MomentId};
use crate::state::names;

/// Gives a finding its causes, their beginning and their effects.
pub(super) fn explain(
    finding: &mut Finding,
    record: &mut Record,
    ends: [MomentId; 2],
    pairing: &Pairing,
    labels: [Label; 2],
    criteria: &Criteria,
) -> Result<()> {
    let differences = finding.tensors.clone();
    let same_rate =
        pairing.compare_names(|name| &**name == names::RATE, criteria, &())?.differences.is_empty();
    let mut story = attribution::tell(record, ends, same_rate, labels, &differences, criteria)?;
    story.causes.sort_by_key(|origin| origin.first.step);
    let first = story.causes.first().map(|origin| origin.first.clone());

    // Where the beginning has no name, the end may still have a signature.
    let named = story.causes.iter().any(|origin| origin.cause != Cause::UNEXPLAINED);
    let mut case = Case::new(pairing, labels, criteria, Occasion::Downstream, &differences);
    let mut late = case.solve()?;
    if named {
        // Damage that another cause led to is its effect.
        let damage = late.iter().find(|(cause, _)| *cause == Cause::NON_FINITE);
        story.remarks.extend(damage.map(|(cause, claim)| claim.explanation(*cause)));
        late =
            Case::new(pairing, labels, criteria, Occasion::Downstream, &story.orphans).solve()?;
    } else if late
        .iter()
        .all(|(cause, _)| [Cause::ROUNDING, Cause::STATISTICS_DIFFER].contains(cause))
    {
        story.causes.clear();
    }
    let layers = story.causes.iter().filter_map(|origin| origin.first.layer.as_ref());
    finding.sources.extend(layers.map(|layer| layer.name.clone()));
    let early = story.causes.into_iter().map(|Origin { cause, claim, .. }| (cause, claim));
    let mut claims: Vec<_> = early.chain(late).collect();
    claims.sort_by_key(|(cause, _)| [Cause::REDUCTION_ORDER, Cause::UNEXPLAINED].contains(cause));
    finding.adopt(&claims, [story.remarks, case.remarks].concat());
    finding.first = first.or(finding.first.take());
    finding.excuse_reduction_order(criteria);

    let moments = &record.moments;
    let [step, other_step] = ends.map(|end| moments[end].step);
    let passes = timeline::last_passes(moments, ends);
    if let Some(first) = &finding.first
        && let Some(since) = first.step
        && step == other_step
    {
        finding.effects.extend(effects::growth(&story.widths, step, &Widths::of(&differences)));
        let in_step = first.event == Some(Event::Train);
        let since = since.saturating_sub(in_step.into());
        let loss = effects::training_loss(moments, ends, since, labels);
        finding.effects.extend(loss.filter(|_| !story.other_batches));
    }
    finding.effects.extend(match passes {
        Some([pass, _]) if moments[pass].event == Event::Eval => {
            effects::evaluation(pairing, labels)?
        }
        _ => effects::normalisation(pairing, &differences)?,
    });
    Ok(())
}
