//! Every check of a user's own training command, in one report.

pub use crate::script::checks::checklist::{CheckOptions, check};
pub use crate::script::join;
