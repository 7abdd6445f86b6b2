//! How the state of one run changes.

mod averages;
mod optimizers;
mod randomness;
mod statistics;
mod values;

use super::place::at;
use crate::diagnose::observations::{Fact, Observation, TrainingFact};
use crate::script::launch::Run;
use crate::script::recording::Rank;

/// Each kind of fact once, from the first rank that shows it.
/// An observer gives the fact, and the pass at which it was first seen.
pub fn observations(run: &Run) -> Vec<Observation> {
    let recording = &run.recording;
    let is_saved =
        !run.halted && run.saves.iter().any(|save| save.completed_at < recording.passes());
    let observers: [&dyn Fn(&Rank) -> Option<(usize, TrainingFact)>; 10] = [
        &values::non_finite,
        &values::rounded,
        &averages::standing,
        &|rank| averages::stale_statistics(rank, is_saved),
        &statistics::recomputed,
        &statistics::from_held_out,
        &optimizers::extra_step,
        &optimizers::unoptimized,
        &randomness::generator,
        &randomness::order,
    ];
    let on_any_rank = |observe: &dyn Fn(&Rank) -> Option<(usize, TrainingFact)>| {
        recording.ranks.iter().find_map(|rank| {
            let (pass, fact) = observe(rank)?;
            Some(at(recording, rank, pass).observe(Fact::Training(fact)))
        })
    };
    observers.into_iter().filter_map(on_any_rank).collect()
}
