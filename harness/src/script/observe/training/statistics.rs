//! Running statistics that change outside a training forward.

use indexmap::IndexMap;

use crate::diagnose::observations::TrainingFact;
use crate::script::recording::{Kind, Rank, Sign, StatisticsChange, signs};

pub fn recomputed(rank: &Rank) -> Option<(usize, TrainingFact)> {
    signs!(rank, Sign::StatisticsRecomputed { index, layers } => {
        (*index, TrainingFact::StatisticsRecomputed { layers: layers.clone() })
    })
    .next()
}

pub fn from_held_out(rank: &Rank) -> Option<(usize, TrainingFact)> {
    let mut by_line = IndexMap::<_, Vec<&StatisticsChange>>::new();
    for change in signs!(rank, Sign::StatisticsChanged(one) if !one.after_reset => one) {
        by_line
            .entry((&change.model, &change.site, change.from_other_dataset))
            .or_default()
            .push(change);
    }
    let changes = by_line.values().find(|changes| are_held_out(rank, changes))?;
    let StatisticsChange { before, model, layer, site, .. } = changes[0].clone();
    let layer = [model.as_str(), &layer].join(".").trim_end_matches('.').to_owned();
    let fact = TrainingFact::StatisticsFromHeldOut { model, layer, site };
    Some((before, fact))
}

/// A validation set has its own loader, or is the same every time. Rollouts, pseudo-labels and a
/// generator's noise are new every time, and belong to every step.
fn are_held_out(rank: &Rank, changes: &[&StatisticsChange]) -> bool {
    let Some(last) = changes.last().filter(|last| 2 * last.trained_samples < last.samples) else {
        return false;
    };
    let is_occasional = 2 * last.times <= last.before;
    let is_fixed = changes.len() > 1 && changes.iter().all(|one| one.batch == last.batch);
    // A GAN draws its previews from fixed noise, in training mode.
    let optimizers = rank.objects.values().filter(|one| one.kind == Kind::Optimizer);
    (last.from_other_dataset && (is_occasional || is_fixed)) || (is_fixed && optimizers.count() < 2)
}
