//! The evidence that one run gives by itself.

use super::{replicas, training};
use crate::Result;
use crate::diagnose::observations::{Evidence, Relation};
use crate::script::launch::Run;
use crate::script::recording::Recording;

/// How the ranks relate to each other.
pub fn of_replicas(recording: &Recording) -> Result<Evidence> {
    let observations = replicas::observations(recording)?;
    let rank = observations.first().map_or(1, |first| first.at.rank.max(1));
    Ok(Evidence { observations, ..Evidence::new(Relation::Rank(rank), recording.ranks.len()) })
}

/// How the state changes.
pub fn of_training(run: &Run) -> Evidence {
    let observations = training::observations(run);
    Evidence { observations, ..Evidence::new(Relation::Alone, run.recording.ranks.len()) }
}
