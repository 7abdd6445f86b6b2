//! Whether a user's own training command resumes exactly.

pub use crate::script::checks::resume::report as check;
pub use crate::script::{Options, StopAfter};
