//! What checks find, as typed data. The rules make it, and the reports only show it.

mod cause;
mod charts;
mod check;
mod checklist;
mod outcome;
pub(crate) mod wording;

pub use cause::Cause;
pub(crate) use cause::{Description, Fix};
pub(crate) use charts::{Channel, Charts, Mark};
pub(crate) use check::{Check, CheckKind};
pub use checklist::Status;
pub(crate) use checklist::{Checklist, Item};
pub(crate) use outcome::{Explanation, Finding, First, Layer};
