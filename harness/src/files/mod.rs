//! Comparing, inspecting and converting checkpoints, with no Python and no code run.
//!
//! A checkpoint is a file, a folder, or a pattern such as `ckpt_rank*.pt` whose files are the
//! replicas in numeric order. A format is recognised by its content.
//!
//! ```no_run
//! use replicheck::files::{DiffOptions, diff};
//!
//! let mut options = DiffOptions::default();
//! options.rtol = Some(1e-5);
//! let report = diff("before.pt", "after.safetensors", &options, &())?;
//! assert!(report.passed(), "{report}");
//! # Ok::<(), replicheck::Error>(())
//! ```

mod by_content;
mod convert;
mod diff;
mod inspect;
mod listings;
mod patterns;
mod series;
mod threads;
mod training_state;
mod unread;

pub use convert::{Converted, convert};
pub use diff::{DiffOptions, diff};
pub use inspect::{InspectOptions, inspect, inspect_with};
