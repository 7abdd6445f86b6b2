//! Runs of the user's command, with the probe inside.

mod command;
mod folders;
mod kill;
mod launcher;
mod probe;

pub use kill::{Kill, Killed, Point};
pub use launcher::{Launcher, Run};
pub use probe::{Plan, Repair, VariablesPlan};
