//! A deterministic reproducibility test harness for multi-GPU training.
//!
//! There are three ways in, and each gives a [`Report`](report::Report):
//!
//! - [`runner`] runs scenario files, from a program or from `cargo test`.
//! - [`files`] compares, inspects and converts checkpoints.
//! - [`check`] audits a training command, and [`resume`] asks only whether it resumes exactly.
//!   [`compare()`] holds its runs with different settings against each other.
//!
//! [`import`] turns a PyTorch module into a scenario.
//!
//! A check that fails is a report that has not passed. An [`Error`] means that no verdict was
//! reached. The library prints nothing and never exits.

pub mod check;
mod checkpoint;
mod compare;
pub mod devices;
pub mod diagnose;
mod engine;
pub mod files;
mod finding;
pub mod import;
mod model;
pub mod report;
pub mod resume;
pub mod runner;
mod scenario;
mod script;
mod script_scenario;
mod state;
mod support;

pub use script::Vary;
pub use script::checks::compare::{CompareOptions, compare};
pub use support::error::{Error, ErrorKind, Result};
pub use support::process::abandon;
pub use support::progress::Progress;
