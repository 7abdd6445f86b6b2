//! Which hardware runs the native engine, and whether it can be trusted to.

mod choice;
mod demand;
mod doctor;
mod frameworks;
mod gpus;
mod machine;
mod speed;

pub use choice::DeviceChoice;
pub use doctor::{DoctorOptions, doctor};
pub(crate) use frameworks::USUAL_PYTHON;
pub(crate) use machine::{Hardware, Machine};
