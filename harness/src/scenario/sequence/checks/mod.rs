//! The entries that look at jobs, and pass or fail.

mod against;
mod assert;
mod compare;
mod expectation;
mod outputs;
mod sweep;
mod warnings;

pub use against::{against, against_cpu};
pub use assert::assert;
pub use compare::{Target, compare};
pub use expectation::{failure, failure_message};
pub use sweep::sweep;
