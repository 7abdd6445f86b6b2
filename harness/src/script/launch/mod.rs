//! Runs of the user's command, with the probe inside.

mod command;
mod folders;
mod launcher;
mod probe;

pub use launcher::{Launcher, Run};
pub use probe::Plan;
