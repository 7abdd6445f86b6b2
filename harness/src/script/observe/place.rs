//! Where in one run something was seen.

use crate::diagnose::observations::At;
use crate::script::recording::{Rank, Recording};

/// The start of a rank's pass, or the end of the run.
pub fn at(recording: &Recording, rank: &Rank, pass: usize) -> At {
    let has_ranks = recording.ranks.len() > 1;
    At { steps_done: recording.steps_before(pass), rank: rank.number, has_ranks }
}
