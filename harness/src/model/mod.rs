//! A model: its tensors, a graph of operations for each mode, and their forward and backward.
//!
//! The typed [`layers`] of a scenario and an imported graph [`file`] both become a [`Graph`], which
//! the [`tape`] runs. `docs/graph.md` describes the operations.

mod batch_norm;
mod builder;
pub mod file;
mod graph;
pub mod layers;
mod operation;
mod operations;
mod outline;
mod pass;
mod tape;
mod tensor;
mod trace;
mod whole;

pub use graph::Graph;
pub use pass::{Draw, Held, Layout, Mode, Pass};
pub use tape::Tape;
pub use tensor::{Declared, Slot, Start, as_floats};
pub use whole::{Input, Model, Source};
