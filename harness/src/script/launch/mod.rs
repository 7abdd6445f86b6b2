//! Runs of the user's command, with the probe inside.

mod command;
mod folders;
mod invocation;
mod kill;
mod launcher;
mod nodes;
mod probe;

pub use command::validate;
pub use kill::{Kill, Killed, Point};
pub use launcher::{Launcher, Run};
pub use nodes::join;
pub use probe::{Alteration, Lockstep, Plan, Repair, VariablesPlan};
