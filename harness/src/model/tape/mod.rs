//! Runs a graph on a batch, and records what its backward needs.

mod backward;
mod forward;
mod groups;
mod record;

pub use record::Tape;
