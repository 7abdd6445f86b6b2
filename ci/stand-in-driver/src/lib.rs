//! A stand-in for `libcuda.so`, for tests on machines with no GPU. It is never installed.
//!
//! It interprets PTX, 32 threads at a time, on virtual devices, and *traps* on much that a GPU
//! would not report. `docs/gpu.md` lists the traps, the settings and what it cannot show.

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
