//! What the ranks of one run share, and what they do not.

mod batches;
mod buffers;
mod padding;
mod weights;

pub use batches::{have_same_indices, same_samples};
pub use padding::{are_masked, doubtful_repeats};

use crate::Result;
use crate::diagnose::observations::Observation;
use crate::script::recording::Recording;

pub fn observations(recording: &Recording) -> Result<Vec<Observation>> {
    let found = [
        weights::divergence(recording),
        buffers::statistics(recording)?,
        buffers::others(recording),
        batches::same(recording),
        padding::repeats(recording),
    ];
    Ok(found.into_iter().flatten().collect())
}
