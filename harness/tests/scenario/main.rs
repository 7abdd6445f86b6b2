//! `replicheck scenario` and the commands around it, as a user meets them.

mod authoring;
mod checkpoints;
mod command;
mod facts;
mod gradients;
mod graphs;
mod manual;
mod messages;
#[cfg(unix)]
mod mishaps;
mod promises;
mod released;
mod safeguards;
mod schedules;
mod scripts;
mod snapshots;
mod support;
