//! Whether a user's own training command resumes exactly.

pub use crate::script::checks::resume::check;
pub use crate::script::{Options, StopAfter};
