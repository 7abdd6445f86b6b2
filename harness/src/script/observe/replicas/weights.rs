//! Ranks whose parameters differ, and whether they are meant to be equal.

use crate::diagnose::observations::{Fact, Link, Observation, RankDifference, RankFact};
use crate::script::observe::ranks;
use crate::script::recording::{Part, Pass, Rank, Recording, Sign, Trait, signs};

pub fn divergence(recording: &Recording) -> Option<Observation> {
    let first = &recording.ranks[0];
    let under_ddp = ranks::divergence(recording, |model| first.has(model, Trait::Replicated));
    let others = first.objects.keys().filter(|model| !first.has(model, Trait::Sharded));
    let others = others.filter_map(|model| outside_ddp(recording, model));
    under_ddp.or_else(|| others.min_by_key(|(link, _)| *link == Link::SameStart).map(|one| one.1))
}

/// Tensor and pipeline parallelism, local SGD and an ensemble have different parameters on purpose.
fn outside_ddp(recording: &Recording, model: &str) -> Option<(Link, Observation)> {
    let Observation { at, fact: Fact::RanksDiverged { by, .. } } =
        ranks::divergence(recording, |one| one == model)?
    else {
        return None;
    };
    let first = &recording.ranks[0];
    let rank = recording.ranks.iter().find(|rank| rank.number == at.rank)?;
    let mut later =
        rank.passes.iter().zip(&first.passes).filter(|pair| pair.1.steps > at.steps_done);
    let stays_different =
        later.all(|(a, b)| a.differing(b, Part::Parameters).any(|one| one == model));
    let is_silent = signs!(rank, Sign::TensorsSent => ()).next().is_none();
    let link = if !stays_different {
        return None;
    } else if have_same_gradients(rank, first) {
        Link::SameGradients(by)
    } else if by != RankDifference::Gradients || !is_silent {
        return None;
    } else if first.any_has(Trait::Replicated) {
        Link::BesideDdp
    } else {
        Link::SameStart
    };
    Some((link, at.observe(Fact::Ranks(RankFact::OwnParameters { model: model.into(), link }))))
}

/// A script that takes its gradients away before the step leaves the same digest every time.
fn have_same_gradients(rank: &Rank, other: &Rank) -> bool {
    fn gradients(passes: &[Pass]) -> Vec<&str> {
        passes.iter().flat_map(|pass| &pass.updates).map(|one| one.gradients.as_str()).collect()
    }
    let [own, others] = [rank, other].map(|rank| gradients(&rank.passes));
    let is_changing = own.len() > 1 && own.windows(2).all(|pair| pair[0] != pair[1]);
    is_changing && others.len() > 1 && own.iter().zip(&others).all(|(a, b)| a == b)
}
