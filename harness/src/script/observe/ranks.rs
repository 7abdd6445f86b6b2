//! Ranks of one run whose parameters differ.

use crate::diagnose::observations::{At, Fact, Observation, RankDifference, RankFact};
use crate::script::alignment::Alignment;
use crate::script::recording::{Part, Recording, Trait, Update};

/// The first pass that a rank enters with other parameters than rank 0, in a model that `counts`.
pub fn divergence(recording: &Recording, counts: impl Fn(&str) -> bool) -> Option<Observation> {
    let (alignment, first) = (Alignment::from_the_start(recording, recording), &recording.ranks[0]);
    alignment.pairs().filter(|pair| pair.replica > 0).find_map(|pair| {
        let mut differing = pair.actual.differing(&first.passes[pair.offset], Part::Parameters);
        let model = differing.find(|object| first.has(object, Trait::Trained) && counts(object))?;
        let by = match pair.offset.checked_sub(1) {
            Some(before) => {
                difference(&pair.rank.passes[before].updates, &first.passes[before].updates)
            }
            None => RankDifference::Start,
        };
        Some(pair.observe(Fact::RanksDiverged { model: model.into(), by }))
    })
}

/// Ranks that add up their gradients in the straight run, and no longer do in the resumed one.
pub fn after_resume(alignment: Alignment) -> Option<Observation> {
    let is_shared = |model: &str| divergence(alignment.expected, |one| one == model).is_none();
    let Observation { at, fact: Fact::RanksDiverged { model, by: RankDifference::Gradients } } =
        divergence(alignment.actual, is_shared)?
    else {
        return None;
    };
    let warm_up = alignment.actual.steps_before(alignment.start);
    let steps_done = alignment.at_start().steps_done + at.steps_done.saturating_sub(warm_up);
    Some(At { steps_done, ..at }.observe(Fact::Ranks(RankFact::DivergedAfterResume { model })))
}

fn difference(own: &[Update], others: &[Update]) -> RankDifference {
    if own.len() != others.len() {
        RankDifference::Stepping
    } else if own.iter().zip(others).any(|(a, b)| a.gradients != b.gradients) {
        RankDifference::Gradients
    } else if own.iter().zip(others).any(|(a, b)| a.hyperparameters != b.hyperparameters) {
        RankDifference::Hyperparameters
    } else {
        RankDifference::Unknown
    }
}
