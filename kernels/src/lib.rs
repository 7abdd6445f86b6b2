//! Tensors on a device, and training arithmetic that gives the same bits on every one of them.
//!
//! A [`Kernel`] describes one operation as plain data, and a [`Device`] runs it on [`Tensor`]s.
//! The portable device defines every result; the others reproduce its bits. `docs/numerics.md`
//! in the repository gives the order of the arithmetic in words.
//!
//! This crate is an implementation detail of `replicheck`: depend on that crate, and not on this
//! one. Any release may change this interface, so `replicheck` requires one exact version of it.
//! What does not change is the bits of each result, within one [`order::VERSION`].

pub mod collective;
pub mod cpu;
pub mod cuda;
mod device;
pub mod digest;
mod error;
mod kernel;
pub mod math;
pub mod order;
mod portable;
mod tensor;
pub mod verify;

pub use device::{Device, DeviceKind};
pub use error::{Divergence, Error, Result};
pub use kernel::{
    Conv, Groups, Kernel, Lookup, MAX_AXES, Map, Method, Part, Planes, Pool, Precision, Update,
    Window,
};
pub use tensor::Tensor;
