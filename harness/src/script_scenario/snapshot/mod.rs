//! The snapshot of a script: digests of every element of each step, and a few figures.
//!
//! `recorded` makes one from a run, and `text` reads and writes it. `exact` finds where two differ,
//! with the help of `locator`. `rounding` judges the figures where the bits cannot be the same.

mod exact;
mod locator;
mod recorded;
mod rounding;
mod stored;
mod text;
mod verdict;

pub use recorded::Recorded;
pub use stored::Snapshot;
pub use verdict::{compare, record, why_unrepeatable};
