//! Optimizer steps that differ, in their hyperparameters or their gradients.

use super::loads;
use crate::Result;
use crate::compare::{Criteria, Pairing, tolerance};
use crate::diagnose::observations::{Fact, Hyperparameters, Observation, Stage};
use crate::script::alignment::{Alignment, PassPair};
use crate::script::recording::states::Store;
use crate::script::recording::{Kind, Part, Pass, Recording, Update};
use crate::state::State;

/// For each optimizer that stepped after the pass with different ones.
pub fn hyperparameters(alignment: Alignment, pair: PassPair) -> Vec<Observation> {
    let observe = |[actual, expected]: [&Update; 2]| {
        let different = actual.different_hyperparameters(expected);
        let values: Vec<_> =
            different.map(|(key, texts)| (key.to_owned(), texts.map(String::from))).collect();
        if values.is_empty() {
            return None;
        }
        Some(pair.observe(Fact::Hyperparameters(Hyperparameters {
            optimizer: actual.optimizer.clone(),
            values,
            is_first_step: alignment.first_step().is_some_and(|first| first.offset == pair.offset),
            optimizer_was_loaded: loads::was_loaded(alignment, pair.replica, &actual.optimizer),
            has_scheduler: pair.rank.has_any(Kind::Scheduler),
            scheduler_matches: pair.expected.differing(pair.actual, Part::State).next().is_none(),
        })))
    };
    pair.updates().filter_map(observe).collect()
}

/// How the gradients after a pass differ, where the all-reduce may have added in another order.
/// `full` is a fresh run that stored them.
pub fn gradients(
    alignment: Alignment,
    full: &Recording,
    pair: PassPair,
) -> Result<Option<Observation>> {
    let Some(stored) = stored_pass(full, pair).filter(|_| alignment.may_be_reordered()) else {
        return Ok(None);
    };
    let mut updates = pair.actual.updates.iter().zip(&stored.updates);
    let Some((Update { values: Some(actual), .. }, Update { values: Some(expected), .. })) =
        updates.find(|(actual, expected)| actual.gradients != expected.gradients)
    else {
        return Ok(None);
    };
    let mut store = Store::new(&full.store);
    let [actual, expected] =
        [actual, expected].map(|values| State::single(pair.rank.tensors(values, &mut store)));
    let pairing = Pairing::between(&actual, &expected);
    let limits = actual.replicas[0].values().map(|array| tolerance::reordered_sum(array.dtype()));
    let criteria = Criteria { rtol: limits.fold(0.0, f64::max), ..Criteria::default() };
    let comparison = pairing.compare_names(|_| true, &criteria, &())?;
    Ok(Some(pair.observe(Fact::Gradients(comparison.differences))))
}

/// Whether [`gradients`] has the actual run's values, and `full` lacks the expected ones.
pub fn needs_gradients(alignment: Alignment, full: &Recording) -> bool {
    let has_gradients = |pass: &Pass| pass.updates.iter().any(|update| update.values.is_some());
    alignment.may_be_reordered()
        && alignment.divergence().is_some_and(|(pair, stage)| {
            stage == Stage::Gradients
                && has_gradients(pair.actual)
                && !stored_pass(full, pair).is_some_and(has_gradients)
        })
}

fn stored_pass<'a>(full: &'a Recording, pair: PassPair) -> Option<&'a Pass> {
    full.ranks.get(pair.replica)?.passes.get(pair.expected.index)
}
