//! The engines that train on a real framework, in Python processes.
//!
//! A [`Host`] keeps the processes for a whole run, and each plan uses them through a [`Remote`].
//! The Python side is `python/worker`.
//!
//! The sequence, starting weights, batches, random numbers, matching of a checkpoint's keys,
//! comparisons and causes are replicheck's on every engine. The framework does the rest:
//!
//! - PyTorch has a process for each replica, under torchrun, with NCCL on GPUs and otherwise gloo.
//!   It uses `DistributedDataParallel` with `no_sync` or `DataParallel`, `torch.optim` and its
//!   schedulers, `GradScaler`, `clip_grad_norm_`, `AveragedModel`, `torch.save` and `torch.load`.
//!   State goes in by `copy_` and `load_state_dict`.
//! - MXNet has a CPU context for each replica. It uses `Trainer` with its `device` store, `sgd`,
//!   `nag` and `adam`, `clip_global_norm`, `save_parameters` and `load_parameters`. State goes in
//!   by `set_data`, or by `data(ctx)` where the contexts differ.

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
mod wire;
mod workers;

pub use against::Paired;
pub use host::Host;
pub use kind::{BatchNormRules, Framework};
pub use limits::rounding;
pub use relu_flip::perturbed;
pub use remote::Remote;
