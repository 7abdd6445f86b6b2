//! Runs scenario files, from a program or from `cargo test`.
//!
//! ```no_run
//! use replicheck::runner::{RunOptions, run};
//!
//! let report = run(["scenarios"], &RunOptions::default(), &())?;
//! assert!(report.passed(), "{report}");
//! # Ok::<(), replicheck::Error>(())
//! ```
//!
//! With [`test_main`], each file is a test of its own.

mod bundled;
mod discovery;
mod dump;
mod file;
mod list;
mod options;
mod prepared;
mod run;
mod script_file;
mod snapshot_file;
mod starter;
#[cfg(feature = "test-main")]
mod testing;

pub use crate::engine::{Against, EngineOptions, Framework};
pub use crate::scenario::Setting;
pub use crate::script_scenario::schema;
pub use bundled::Bundled;
pub use list::{Listed, list};
pub use options::{RunOptions, Shard, Snapshots};
pub use run::run;
pub use starter::ScriptStarter;
#[cfg(feature = "test-main")]
pub use testing::test_main;
