//! The names of a job's tensors that belong to no layer.

pub const RATE: &str = "scheduler.lr";
/// Only where the schedule sets it.
pub const MOMENTUM: &str = "scheduler.momentum";
pub const SCHEDULED: &str = "scheduler.last_epoch";
pub const SCALE: &str = "scaler.scale";
pub const GROWTH: &str = "scaler.growth_tracker";
pub const AVERAGED: &str = "ema.n_averaged";
/// Which dropout stream a replica draws from, and how many batches' masks it has drawn.
pub const STREAM: &str = "rng.stream";
pub const DRAWS: &str = "rng.draws";
pub const EPOCH: &str = "data.epoch";
/// Samples taken so far in this epoch.
pub const POSITION: &str = "data.position";
pub const OUTPUT: &str = "output";
pub const LOSS: &str = "loss";
pub const ACCURACY: &str = "accuracy";

/// The rate of one of the optimizer's parameter groups.
pub fn rate(group: usize) -> String {
    if group == 0 { RATE.into() } else { format!("{RATE}.{group}") }
}

/// Whether it is a value that a schedule sets, and the optimizer reads.
pub fn is_scheduled(name: &str) -> bool {
    let group = name.strip_prefix(RATE);
    name == MOMENTUM || group.is_some_and(|group| group.is_empty() || group.starts_with('.'))
}
