//! What differs between a run that led and one that followed it with another setting.
//!
//! The gradients and the state decide whether a step differs. The batch, the generators and the
//! outputs only explain it, since a model may get the same samples in another form.

mod factors;
mod gaps;
mod hyperparameters;
mod inputs;
mod scan;
mod second_look;
mod state;
mod step;

pub use scan::Seen;
pub use second_look::{Outcome, Suspect};
