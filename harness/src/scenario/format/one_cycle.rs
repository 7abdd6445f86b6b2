//! PyTorch's OneCycleLR, which moves the momentum against the learning rate.

use replicheck_kernels::math::cos_pi;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::keys::{self, Checked};

/// PyTorch's OneCycleLR.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OneCycle {
    /// Steps in the cycle. One more is an error.
    pub total_steps: usize,
    /// The highest rate, for all groups. Default: each group's `lr`.
    pub max_lr: Option<f64>,
    /// The fraction of the cycle in which the rate rises.
    #[serde(default = "percent::<30>")]
    pub pct_start: f64,
    #[serde(default)]
    pub anneal_strategy: Anneal,
    /// Whether the schedule sets the optimizer's `momentum`, or the first of its `betas`.
    #[serde(default = "yes")]
    pub cycle_momentum: bool,
    /// The momentum at the highest rate.
    #[serde(default = "percent::<85>")]
    pub base_momentum: f64,
    /// The momentum at the start and at the end.
    #[serde(default = "percent::<95>")]
    pub max_momentum: f64,
    /// The highest rate divided by the first.
    #[serde(default = "whole::<25>")]
    pub div_factor: f64,
    /// The first rate divided by the last.
    #[serde(default = "whole::<10_000>")]
    pub final_div_factor: f64,
    /// Whether the rate first returns to its start, as fast as it rose.
    #[serde(default)]
    pub three_phase: bool,
}

/// The curve from one rate to the next.
#[derive(Clone, Copy, Default, serde::Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Anneal {
    #[default]
    Cos,
    Linear,
}

fn percent<const N: u8>() -> f64 {
    f64::from(N) / 100.0
}

fn whole<const N: u16>() -> f64 {
    N.into()
}

fn yes() -> bool {
    true
}

impl OneCycle {
    pub fn rate(&self, base: f64, epoch: u64) -> f64 {
        let highest = self.max_lr.unwrap_or(base);
        let first = highest / self.div_factor;
        self.value([first, highest, first / self.final_div_factor], epoch)
    }

    pub fn momentum(&self, epoch: u64) -> f64 {
        self.value([self.max_momentum, self.base_momentum, self.max_momentum], epoch)
    }

    /// The step at which each phase begins, and at which the last ends. They need not be whole.
    fn bounds(&self) -> Vec<f64> {
        let total = self.total_steps as f64;
        let back = self.three_phase.then_some(2.0 * self.pct_start * total - 2.0);
        [0.0, self.pct_start * total - 1.0].into_iter().chain(back).chain([total - 1.0]).collect()
    }

    fn value(&self, [first, peak, last]: [f64; 3], epoch: u64) -> f64 {
        let values: &[f64] =
            if self.three_phase { &[first, peak, first, last] } else { &[first, peak, last] };
        let (bounds, step) = (self.bounds(), epoch as f64);
        let last_phase = bounds.len() - 2;
        let phase = (0..last_phase).find(|phase| step <= bounds[phase + 1]).unwrap_or(last_phase);
        let done = (step - bounds[phase]) / (bounds[phase + 1] - bounds[phase]);
        let (start, end) = (values[phase], values[phase + 1]);
        match self.anneal_strategy {
            Anneal::Cos => {
                const ONE: u64 = 1 << 62;
                let cosine = cos_pi((done.abs() % 2.0 * ONE as f64) as u64, ONE);
                end + (start - end) / 2.0 * (cosine + 1.0)
            }
            Anneal::Linear => (end - start) * done + start,
        }
    }

    pub(super) fn check(&self) -> Checked<()> {
        keys::count("total_steps", self.total_steps)?;
        self.max_lr.map(|rate| keys::not_negative("max_lr", rate)).transpose()?;
        keys::fraction("pct_start", self.pct_start)?;
        keys::require(
            self.bounds().windows(2).all(|phase| phase[0] != phase[1]),
            "pct_start",
            "not give a phase of no length, by which PyTorch would divide; change it, or `total_steps`",
        )?;
        for (key, value) in
            [("base_momentum", self.base_momentum), ("max_momentum", self.max_momentum)]
        {
            keys::require((0.0..1.0).contains(&value), key, "be 0 or more, and below 1")?;
        }
        [("div_factor", self.div_factor), ("final_div_factor", self.final_div_factor)]
            .into_iter()
            .try_for_each(|(key, value)| keys::require(value > 0.0, key, "be above 0"))
    }
}
