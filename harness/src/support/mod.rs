//! Small tools that know nothing of training.

pub mod atomic;
pub mod error;
pub mod keys;
pub mod memory;
pub mod pattern;
pub mod process;
pub mod progress;
pub mod random;
pub mod text;
