//! The learning-rate schedules.

use replicheck_kernels::math::cos_pi;
use schemars::JsonSchema;
use serde::Deserialize;

use super::one_cycle::OneCycle;
use crate::support::keys::{self, Checked};

/// A schedule for the learning rate, stepped after every training step.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[schemars(tag = "type")]
pub enum Scheduler {
    /// PyTorch's StepLR.
    #[serde(alias = "StepLR")]
    Step {
        /// Steps between changes.
        step_size: usize,
        /// What the rate is multiplied by.
        #[serde(default = "reciprocal::<10>")]
        gamma: f64,
    },
    /// PyTorch's CosineAnnealingLR.
    #[serde(alias = "CosineAnnealingLR")]
    Cosine {
        /// Steps to the lowest rate.
        #[serde(alias = "T_max")]
        t_max: usize,
        /// The lowest rate.
        #[serde(default)]
        eta_min: f64,
    },
    /// PyTorch's LinearLR.
    #[serde(alias = "LinearLR")]
    Linear {
        /// The first rate, as a fraction of `lr`.
        #[serde(default = "reciprocal::<3>")]
        start_factor: f64,
        /// The last rate, as a fraction of `lr`.
        #[serde(default = "reciprocal::<1>")]
        end_factor: f64,
        /// Steps from the one to the other.
        #[serde(default = "five")]
        total_iters: usize,
    },
    #[serde(alias = "OneCycleLR")]
    OneCycle(OneCycle),
    /// A linear rise to `lr`, and then half a cosine, as in transformers.
    WarmupCosine {
        /// Steps to the highest rate.
        #[serde(alias = "num_warmup_steps")]
        warmup_steps: usize,
        /// Steps to the last rate, with those of the warm-up. The rate then stays.
        #[serde(alias = "num_training_steps")]
        total_steps: usize,
        /// The first rate, as a fraction of `lr`.
        #[serde(default)]
        start_factor: f64,
        /// The last rate, as a fraction of `lr`.
        #[serde(default)]
        end_factor: f64,
    },
}

fn reciprocal<const N: u8>() -> f64 {
    1.0 / f64::from(N)
}

fn five() -> usize {
    5
}

impl Scheduler {
    pub fn first_rate(self, base: f64) -> f64 {
        match self {
            Self::Linear { start_factor, .. } => base * start_factor,
            Self::Step { .. } | Self::Cosine { .. } => base,
            Self::OneCycle(_) | Self::WarmupCosine { .. } => self.next_rate(base, base, 0),
        }
    }

    /// The rate after the scheduler's step number `epoch`. As in PyTorch, some schedules work from
    /// the current rate, so a rate that was not restored stays wrong. For those, `epoch` is 1 or more.
    pub fn next_rate(self, base: f64, rate: f64, epoch: u64) -> f64 {
        match self {
            Self::Step { step_size, gamma } if epoch.is_multiple_of(step_size as u64) => {
                rate * gamma
            }
            Self::Cosine { t_max, eta_min } => {
                let cosine = |epoch: u64| cos_pi(epoch, t_max as u64);
                if (epoch - 1) % (2 * t_max as u64) == t_max as u64 {
                    rate + (base - eta_min) * (1.0 - cosine(1)) / 2.0
                } else {
                    (1.0 + cosine(epoch)) / (1.0 + cosine(epoch - 1)) * (rate - eta_min) + eta_min
                }
            }
            Self::Linear { start_factor: start, end_factor: end, total_iters }
                if epoch <= total_iters as u64 =>
            {
                rate * (1.0
                    + (end - start)
                        / (total_iters as f64 * start + (epoch - 1) as f64 * (end - start)))
            }
            Self::Step { .. } | Self::Linear { .. } => rate,
            Self::OneCycle(cycle) => cycle.rate(base, epoch),
            Self::WarmupCosine { warmup_steps, total_steps, start_factor, end_factor } => {
                let (warmup, total) = (warmup_steps as u64, total_steps as u64);
                base * if epoch < warmup {
                    start_factor + (1.0 - start_factor) * (epoch as f64 / warmup as f64)
                } else {
                    let cosine = cos_pi(epoch.min(total) - warmup, total - warmup);
                    end_factor + (1.0 - end_factor) * ((1.0 + cosine) / 2.0)
                }
            }
        }
    }

    pub(super) fn check(&self) -> Checked<()> {
        match *self {
            Self::Step { step_size, gamma } => {
                keys::count("step_size", step_size).and(keys::not_negative("gamma", gamma))
            }
            Self::Cosine { t_max, eta_min } => {
                keys::count("t_max", t_max).and(keys::not_negative("eta_min", eta_min))
            }
            Self::Linear { start_factor, end_factor, .. } => {
                keys::require(
                    start_factor > 0.0 && start_factor <= 1.0,
                    "start_factor",
                    "be above 0, and 1 at most",
                )?;
                keys::fraction("end_factor", end_factor)
            }
            Self::OneCycle(cycle) => cycle.check(),
            Self::WarmupCosine { warmup_steps, total_steps, start_factor, end_factor } => {
                keys::count("total_steps", total_steps)?;
                keys::require(
                    warmup_steps < total_steps,
                    "warmup_steps",
                    "be below `total_steps`",
                )?;
                keys::fraction("start_factor", start_factor)
                    .and(keys::fraction("end_factor", end_factor))
            }
        }
    }
}
