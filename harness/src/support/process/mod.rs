//! Other programs, and the folders they work in. Neither outlives its owner here.

mod cleanup;
mod members;
mod scratch;
mod tail;
mod tree;

pub use cleanup::abandon;
pub(crate) use scratch::{Scratch, search_path_with};
pub(crate) use tree::{Tree, WaitResult};
