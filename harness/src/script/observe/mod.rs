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
mod runs;
pub mod save_timing;
pub mod saved_values;
mod training;
mod updates;

pub use charts::charts;
pub use entry::Scope;
pub use one_run::{of_replicas, of_training};
pub use runs::{of_ranks, of_restored_state, of_resume};
pub use updates::needs_gradients;
