//! What was seen of two runs apart from their tensors, as typed facts for the rules to read.
//!
//! An observation says what differed or happened, and never why. Nothing here knows how it was made.

pub(super) mod claims;
mod evidence;
mod facts;
mod inputs;
mod variation;

pub use evidence::{Evidence, Relation};
pub use facts::{At, Fact, Hyperparameters, MissingKeys, Observation, RankDifference, Stage};
pub use inputs::{Batch, Generator, Inputs};
pub use variation::Variation;
