//! Scenarios that run a user's own command. docs/script-scenarios.md describes them.
//!
//! `keys` lists what the file may hold, and `plan` refuses what is wrong before anything runs.
//! `entries` makes the checks of `script`. `snapshot` holds the run against an earlier one.

mod command;
mod entries;
mod keys;
mod plan;
mod schema;
pub mod snapshot;
mod starter;
mod template;

pub use entries::run as run_entry;
pub use plan::{Plan, plans};
pub use schema::schema;
pub use starter::starter;
pub use template::Host;
