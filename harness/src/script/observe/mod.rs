//! From recordings to the evidence that `diagnose` reads: states, and typed observations.
//!
//! Nothing here names a cause. Each file observes one thing; `runs` gathers them.

mod charts;
mod counters;
mod drift;
mod ending;
mod entry;
mod inputs;
mod loads;
mod one_run;
mod place;
mod ranks;
pub mod recovery;
pub mod repeat;
mod replicas;
mod results;
mod runs;
pub mod save_timing;
pub mod saved_values;
mod training;
mod updates;
mod variables;
pub mod varied;

pub use charts::charts;
pub use entry::Scope;
pub use one_run::{of_replicas, of_training};
pub use replicas::{are_masked, doubtful_repeats, have_same_indices, same_samples};
pub use results::Repeatable;
pub use runs::{can_be_repaired, of_first_forward, of_ranks, of_repaired, of_resume};
pub use updates::needs_gradients;
pub use variables::RankPair;
