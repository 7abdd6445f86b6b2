//! The finding for two runs whose commands differ in a setting.

use std::collections::HashSet;

use super::Label;
use super::case::{Case, Occasion};
use super::observations::{At, Fact, How, Place, RunDifference};
use crate::Result;
use crate::compare::{Criteria, Pairing};
use crate::finding::{Cause, Finding, Layer};
use crate::state::history::Event;
use crate::state::{Component, State, Tensors};

/// `differences` are in the order of their steps. None follows from another, so each gets a cause.
pub(crate) fn between_runs(
    differences: &[(At, RunDifference)],
    sides: [String; 2],
) -> Result<Finding> {
    let (state, criteria) = (State::single(Tensors::new()), Criteria::default());
    let pairing = Pairing::between(&state, &state);
    let labels = sides.each_ref().map(|side| Label::Phrase(side));
    let mut claims = Vec::new();
    for (at, difference) in differences {
        let seen = [at.observe(Fact::Varied(difference.clone()))];
        let mut case = Case::new(&pairing, labels, &criteria, Occasion::Downstream, &[]);
        case.observations = &seen;
        let solved = case.solve()?.into_iter();
        claims.extend(solved.map(|(cause, claim)| (lost(difference).unwrap_or(cause), claim)));
    }
    let mut listed = HashSet::new();
    let tensors = differences.iter().flat_map(|(_, one)| &one.tensors);
    let mut finding =
        Finding::of(tensors.filter(|one| listed.insert(&one.name)).cloned().collect());
    finding.add_claims(&claims, Vec::new());
    finding.sources.extend(differences.iter().flat_map(|(_, one)| one.sources.clone()));
    if let Some((first, (at, difference))) = finding.first.as_mut().zip(differences.first()) {
        (first.step, first.event) = match difference.how {
            How::Start if at.steps_done == 0 => (Some(0), Some(Event::Build)),
            How::Start => (Some(at.steps_done), Some(Event::Load { skipped: Vec::new() })),
            How::Evaluation => (Some(at.steps_done + 1), Some(Event::Eval)),
            _ => (Some(at.steps_done + 1), Some(Event::Train)),
        };
        if let How::Pass(Place::In { layer, backward }) = &difference.how {
            first.layer = Some(Layer { name: layer.clone(), backward: *backward });
        }
    }
    Ok(Finding { sides, ..finding })
}

/// The state that a resume lost, if the setting by itself does not make the difference.
fn lost(difference: &RunDifference) -> Option<Cause> {
    let cause = match (&difference.how, difference.tensors[0].component()) {
        (How::Start, Component::Parameters) => Cause::WEIGHTS_NOT_RESTORED,
        (How::Start, Component::Statistics) => Cause::STATISTICS_NOT_RESTORED,
        (How::Start, Component::Ema) => Cause::EMA_NOT_RESTORED,
        (How::Samples { .. } | How::Steps(_), _) => Cause::DATA_POSITION_NOT_RESTORED,
        (How::Random(draw), _) if !draw.is_by_design() => Cause::RNG_NOT_RESTORED,
        (How::Hyperparameters(_), _) => Cause::SCHEDULER_NOT_RESTORED,
        (How::Update, _) => Cause::OPTIMIZER_NOT_RESTORED,
        _ => return None,
    };
    difference.is_from_resume.then_some(cause)
}
