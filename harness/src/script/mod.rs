//! Checks of a user's own training command.
//!
//! `launch` runs the command with a probe inside, which only records. `recording` reads what it
//! wrote, and `alignment` lines two recordings up. `observe` turns them into states and
//! observations, from which `diagnose` finds the causes. `checks` says which runs to make.

mod alignment;
pub mod checks;
mod full_command;
mod launch;
mod listings;
mod observe;
mod options;
mod recording;
pub mod vary;

pub use launch::{join, validate};
pub use options::{Options, StopAfter};
pub use recording::{ExactStep, IMPLEMENTATION_KEYS, Rank, Recording, StateTensor};
pub use vary::Vary;
