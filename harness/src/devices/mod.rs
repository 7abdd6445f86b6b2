//! Which hardware runs the native engine, and whether it gives the right results.

mod choice;
mod demand;
mod doctor;
mod frameworks;
mod gpus;
mod machine;
mod python;
mod speed;

pub use choice::DeviceChoice;
pub use doctor::{DoctorOptions, doctor};
pub(crate) use machine::{Hardware, Machine};
pub(crate) use python::default_python;
