//! The engines that train on a real framework, in Python processes.
//!
//! A [`Host`] keeps the processes for a whole run, and each plan uses them through a [`Remote`].
//! The Python side is `python/worker`.

mod against;
mod cache;
mod host;
mod kind;
mod limits;
mod relative_error;
mod relu_flip;
mod remote;
mod requests;
mod settings;
mod sources;
mod wire;
mod workers;

pub use against::Paired;
pub use host::Host;
pub use kind::{BatchNormRules, Framework};
pub use limits::rounding;
pub use relu_flip::perturbed;
pub use remote::Remote;
