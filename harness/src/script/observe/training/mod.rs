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

/// It gives a fact, and the pass at which that was first seen.
type Observer<'a> = &'a dyn Fn(&Rank) -> Option<(usize, TrainingFact)>;

/// Each kind of fact once, from the first rank that shows it.
pub fn observations(run: &Run) -> Vec<Observation> {
    let recording = &run.recording;
    let is_saved =
        !run.halted && run.saves.iter().any(|save| save.completed_at < recording.passes());
    let observers: [Observer; 11] = [
        &values::non_finite,
        &values::rounded,
        &averages::standing,
        &|rank| averages::stale_statistics(rank, is_saved),
        &statistics::recomputed,
        &statistics::from_held_out,
        &optimizers::extra_step,
        &optimizers::unoptimized,
        &randomness::generator,
        &randomness::in_workers,
        &randomness::order,
    ];
    let on_any_rank = |observe: Observer| {
        recording.ranks.iter().find_map(|rank| {
            let (pass, fact) = observe(rank)?;
            Some(at(recording, rank, pass).observe(Fact::Training(fact)))
        })
    };
    observers.into_iter().filter_map(on_any_rank).collect()
}
