//! Other programs, and the folders they work in. Neither outlives its owner here.

mod leftovers;
mod members;
mod scratch;
mod tail;
mod tree;

pub use leftovers::abandon;
pub(crate) use scratch::{Scratch, Sources, search_path_with};
pub(crate) use tree::{Ending, Tree};
