//! A stand-in for `libcuda.so`, for tests on machines with no GPU. It is never installed.
//!
//! It interprets PTX, 32 threads at a time, on virtual devices, and *traps* on much that a GPU
//! would not report:
//!
//! - Access out of bounds, to freed memory, or misaligned.
//! - A read of a global or shared word that nothing wrote.
//! - Races: a missing barrier, even inside a warp, or a global word that is written twice.
//! - A barrier or a shuffle that some threads skip.
//! - A pointer or a handle that is used outside its context.
//! - A copy that does not wait for its source, and memory that is freed, or page-locked memory that
//!   is changed, while a copy may run.
//! - Arguments of the wrong size, stray pointers, and launches past CUDA's limits.
//! - Opcodes that `machine/opcodes.rs` does not list.
//! - Memory that is still held when a context is released.
//!
//! `settings.rs` has the variables of the environment that set it up. It cannot show speed, a fault
//! in the driver's compiler, or any way in which a real driver departs from its documentation.

mod api;
mod counts;
mod driver;
mod host;
mod machine;
mod memory;
mod order;
mod peers;
mod ptx;
mod settings;
#[cfg(test)]
mod tests;
mod trap;
