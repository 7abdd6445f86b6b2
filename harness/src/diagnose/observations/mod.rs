//! What was seen of two runs apart from their tensors, as typed facts for the rules to read.
//!
//! An observation says what differed or happened, and never why. Nothing here knows how it was made.

pub(super) mod claims;
mod evidence;
mod facts;
mod inputs;
mod ranks;
mod saving;
mod sources;
mod training;
mod variation;
mod varied;

pub use evidence::{Evidence, Relation};
pub use facts::{At, Fact, Hyperparameters, LostVariable, MissingKeys, Observation, Stage};
pub use inputs::{Batch, Generator, Inputs};
pub use ranks::{Link, RankDifference, RankFact, RepeatedSamples, SameBatches};
pub use saving::{AfterKill, Saving};
pub use training::{StaleUse, TrainingFact};
pub use variation::Variation;
pub use varied::{Draw, How, Place, RunDifference, Scale};
