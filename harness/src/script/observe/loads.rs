//! What the resumed run loaded, and what it did not.

use crate::diagnose::observations::{Fact, MissingKeys, Observation};
use crate::script::alignment::Alignment;
use crate::script::recording::{Kind, Load, Part, Rank, Trait};

/// A run that started as a fresh one does.
pub fn nothing_loaded(alignment: Alignment) -> Option<Observation> {
    let beginning = Alignment::from_the_start(alignment.expected, alignment.actual);
    let (first, pair) = (beginning.across_ranks(0).next()?, alignment.across_ranks(0).next()?);
    let parts = [Part::Parameters, Part::OptimizerState, Part::State];
    let is_fresh =
        parts.iter().all(|&part| first.expected.differing(first.actual, part).next().is_none());
    let loads = |rank: &Rank| rank.loads.iter().filter(|load| load.before == 0).count();
    if !is_fresh || loads(&alignment.actual.ranks[0]) > loads(pair.rank) {
        return None;
    }
    Some(pair.observe(Fact::NothingLoaded { model: pair.different_model()?.into() }))
}

pub fn observations(alignment: Alignment) -> Vec<Observation> {
    let rank = &alignment.actual.ranks[0];
    let mut facts: Vec<Fact> = ranks_not_loaded(alignment).into_iter().collect();
    for load in before_start(alignment, rank).filter(|load| !load.missing.is_empty()) {
        let Load { site, object, unexpected, missing, .. } = load.clone();
        facts.push(Fact::MissingKeys(MissingKeys { site, object, missing, unexpected }));
    }
    let loads = before_start(alignment, rank);
    let optimizers = loads.filter(|load| rank.kind(&load.object) == Some(Kind::Optimizer));
    facts.extend(optimizers.map(|load| Fact::OptimizerLoaded { site: load.site.clone() }));
    let first = rank.passes.get(alignment.start);
    if let Some(first) = first.filter(|pass| !pass.changed_after_load.is_empty()) {
        facts.push(Fact::ChangedAfterLoad(first.changed_after_load.clone()));
    }
    if is_optimizer_unattached(alignment) {
        facts.push(Fact::OptimizerUnattached);
    }
    facts.into_iter().map(|fact| alignment.at_start().observe(fact)).collect()
}

/// Whether only the resumed run has an optimizer whose parameters are not the model's.
pub fn is_optimizer_unattached(alignment: Alignment) -> bool {
    alignment.actual.ranks[0].any_has(Trait::Unattached)
        && !alignment.expected.ranks[0].any_has(Trait::Unattached)
}

pub fn was_loaded(alignment: Alignment, replica: usize, object: &str) -> bool {
    before_start(alignment, &alignment.actual.ranks[replica]).any(|load| load.object == object)
}

/// The ranks with different weights, if none of them loaded a model and another rank did.
fn ranks_not_loaded(alignment: Alignment) -> Option<Fact> {
    let has_loaded = |rank: &Rank| {
        before_start(alignment, rank).any(|load| rank.has(&load.object, Trait::Trained))
    };
    let wrong = alignment.across_ranks(0).filter(|pair| pair.different_model().is_some());
    let wrong: Vec<usize> = wrong.map(|pair| pair.replica).collect();
    let ranks = &alignment.actual.ranks;
    let only_others =
        ranks.iter().any(has_loaded) && !wrong.iter().any(|&rank| has_loaded(&ranks[rank]));
    (only_others && !wrong.is_empty()).then_some(Fact::RanksNotLoaded(wrong))
}

fn before_start<'a>(
    alignment: Alignment,
    rank: &'a Rank,
) -> impl Iterator<Item = &'a Load> + use<'a> {
    let start = alignment.start;
    rank.loads.iter().filter(move |load| load.before <= start)
}
