//! The entries that look at jobs, and pass or fail.

mod assert;
mod compare;
mod expectation;
mod outputs;
mod sweep;

pub use assert::assert;
pub use compare::{Party, compare};
pub use expectation::{complaint, failure};
pub use sweep::sweep;
