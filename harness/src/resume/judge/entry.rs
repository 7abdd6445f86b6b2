//! The state that enters the first resumed step, where a lost part is still plain to see.

use super::states::{self, Scope};
use super::timeline::Timeline;
use super::{SIDES, blank, convict, corroborate, loads, step};
use crate::Result;
use crate::compare::{Criteria, Verdict};
use crate::diagnose::{self, Label, LabeledState};
use crate::finding::{Cause, Finding};
use crate::resume::record::{Part, Record};
use crate::state::history::Event;
use crate::state::{Component, Name, State};
use crate::support::text::list;

pub fn compare(timeline: Timeline, whole: &Record, scope: Scope) -> Result<Finding> {
    let entering = states::entering(timeline, whole, scope)?;
    let mut states = entering.in_effect();
    let passed_over = loads::ranks_passed_over(timeline);
    // All else that such a rank lacks has the same cause.
    for state in &mut states {
        for &place in &passed_over {
            state.replicas[place].retain(|name, _| name.component().is_model());
        }
    }
    let mut finding = blank(timeline);
    if states.iter().any(|state| state.replicas.iter().any(|tensors| !tensors.is_empty())) {
        let [actual, expected] = sides(&states);
        finding = diagnose::after_load(actual, expected, &[], &Criteria::default())?;
    }
    look_for_mean(&mut finding, &entering.states)?;
    if finding.verdict != Verdict::Equal {
        // A load copies bits, so no difference is too small to count.
        finding.verdict = Verdict::Different;
    }
    for explanation in &mut finding.causes {
        if let Some(rest) = explanation.evidence.strip_prefix("the ") {
            explanation.evidence = format!("The {rest}");
        }
    }
    if let Some(first) = &mut finding.first {
        (first.step, first.event) = (
            Some(timeline.expected.steps_before(timeline.from)),
            Some(Event::Load { skipped: Vec::new() }),
        );
    }
    loads::explain(&mut finding, timeline, &passed_over);
    if finding
        .tensors
        .iter()
        .any(|tensor| tensor.component() == Component::Optimizer && tensor.name.ends_with(".grad"))
    {
        let advice = "The `.grad` tensors are gradients that had been accumulated for the coming step: \
                      save only right after an optimizer's step.";
        corroborate(&mut finding, Cause::OPTIMIZER_NOT_RESTORED, advice);
    }
    explain_devices(&mut finding, &states[0])?;
    if let Some(at) = timeline.first_step() {
        step::explain_settings(&mut finding, timeline, at);
    }
    if scope == Scope::All {
        explain_caches(&mut finding, timeline);
    }
    Ok(finding)
}

pub fn sides(states: &[State; 2]) -> [LabeledState<'_>; 2] {
    [0, 1].map(|side| LabeledState {
        label: Label::Phrase(SIDES[side]),
        state: &states[side],
        moment: None,
    })
}

/// Statistics that are wrong on rank 0 may be the ranks' mean, which only all of theirs can show.
fn look_for_mean(finding: &mut Finding, states: &[State; 2]) -> Result<()> {
    let lost = finding.causes.iter_mut().find(|one| one.cause == Cause::STATISTICS_NOT_RESTORED);
    if let Some(lost) = lost.filter(|_| states[0].replicas.len() > 1) {
        let [actual, expected] = sides(states);
        let causes = diagnose::after_load(actual, expected, &[], &Criteria::default())?.causes;
        if let Some(mean) = causes.into_iter().find(|one| one.cause == Cause::REPLICAS_AVERAGED) {
            *lost = mean;
        }
    }
    Ok(())
}

/// The probe gives a slot a `.device` only where that is not its parameter's.
fn explain_devices(finding: &mut Finding, actual: &State) -> Result<()> {
    let mut tensors = actual.replicas.iter().flatten();
    let is_device =
        |name: &Name| name.component() == Component::Optimizer && name.ends_with(".device");
    if let Some((name, place)) = tensors
        .find(|(name, _)| is_device(name) && finding.tensors.iter().any(|one| one.name == **name))
    {
        let sentence = format!("{name} is {}.", String::from_utf8_lossy(&place.bytes()?));
        corroborate(finding, Cause::OPTIMIZER_NOT_RESTORED, &sentence);
    }
    Ok(())
}

fn explain_caches(finding: &mut Finding, timeline: Timeline) {
    for at in timeline.across_ranks(0) {
        let modules: Vec<_> = at.expected.differing(at.actual, Part::Caches).collect();
        if let Some(first) = modules.first() {
            let evidence = format!(
                "Entering {}, buffers of {} that are registered with `persistent=False` differ, and so does the loss.",
                at.when(),
                list(&modules, 3)
            );
            convict(
                finding,
                Cause::STATISTICS_NOT_RESTORED,
                at,
                &format!("statistics.{first}"),
                evidence,
            );
        }
    }
}
