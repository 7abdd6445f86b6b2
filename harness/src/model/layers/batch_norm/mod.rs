//! BatchNorm, local or synchronised: a group of replicas normalises with its samples' statistics.

mod by_batch;
mod by_running;
mod running;

use replicheck_kernels::collective::{Batch, apply};
use replicheck_kernels::{self as kernels, Kernel, Planes, Tensor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::model::{Backward, Builder, Layer, Normalizer, Pass, Role, Slot, Start};
use crate::support::keys::{self, Checked};
use running::Running;

/// Batch normalisation over the first axis of a sample.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct BatchNormKeys {
    /// What is added to the variance.
    eps: f64,
    /// The new batch's weight in the running statistics, or "cumulative". Default: 0.1.
    momentum: Momentum,
    /// Whether it has a weight and a bias.
    affine: bool,
    /// Whether it keeps running statistics. Without them, evaluation uses the batch's.
    track_running_stats: bool,
    /// Whether it stays in evaluation mode while training.
    use_running_stats: bool,
}

impl Default for BatchNormKeys {
    fn default() -> Self {
        Self {
            eps: 1e-5,
            momentum: Momentum::Weight(0.1),
            affine: true,
            track_running_stats: true,
            use_running_stats: false,
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number between 0 and 1, or \"cumulative\"")]
enum Momentum {
    Weight(f64),
    Cumulative(Cumulative),
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Cumulative {
    Cumulative,
}

#[derive(Clone, Copy)]
pub struct BatchNorm {
    channels: usize,
    size: usize,
    eps: f32,
    weight: Option<Slot>,
    bias: Option<Slot>,
    running: Option<Running>,
    fixed: bool,
    /// Whether it does the work of a ReLU that follows it.
    relu: bool,
}

impl BatchNormKeys {
    pub fn build(&self, builder: &mut Builder) -> Checked<BatchNorm> {
        let Self { affine, track_running_stats: tracks, use_running_stats: fixed, .. } = *self;
        let eps = self.eps as f32;
        keys::require(eps > 0.0 && eps.is_finite(), "eps", "be a finite number above 0")?;
        keys::require(
            tracks || !fixed,
            "use_running_stats",
            "be false where `track_running_stats` is",
        )?;
        let momentum = match self.momentum {
            Momentum::Weight(weight) => {
                keys::fraction("momentum", weight).map(|()| Some(weight))?
            }
            Momentum::Cumulative(_) => None,
        };
        let (channels, size) = builder.planes();
        let mut declare =
            |name, role, value| builder.declare(name, &[channels], role, Start::Constant(value));
        let weight = affine.then(|| declare("weight", Role::Parameter, 1.0)).transpose()?;
        let bias = affine.then(|| declare("bias", Role::Parameter, 0.0)).transpose()?;
        let mut running = None;
        if tracks {
            let role = if fixed { Role::FixedStatistic } else { Role::Statistic };
            let (mean, variance) =
                (declare("running_mean", role, 0.0)?, declare("running_var", role, 1.0)?);
            let counter =
                builder.declare("num_batches_tracked", &[], Role::Counter, Start::Constant(0.0))?;
            running = Some(Running { mean, variance, counter, momentum });
        }
        builder.normalizers.push(Normalizer {
            name: builder.name.clone(),
            size,
            cumulative: momentum.is_none() && tracks && !fixed,
            batch_statistics_in_training: !fixed,
            batch_statistics_in_evaluation: !tracks,
        });
        Ok(BatchNorm { channels, size, eps, weight, bias, running, fixed, relu: false })
    }
}

/// What one shard normalises with: one row of means and of inverse deviations for each of its groups.
struct Used {
    mean: Tensor,
    inverse_std: Tensor,
    gamma: Tensor,
    beta: Tensor,
}

impl Used {
    /// The inputs of a BatchNorm kernel.
    fn after<'a>(&'a self, batches: &[&'a Tensor]) -> Vec<&'a Tensor> {
        [batches, &[&self.mean, &self.inverse_std, &self.gamma, &self.beta]].concat()
    }
}

impl BatchNorm {
    fn planes(&self, samples: usize) -> Planes {
        Planes { samples, channels: self.channels, size: self.size }
    }

    fn constant(&self, beside: &Tensor, value: f32) -> kernels::Result<Tensor> {
        beside.device().upload(&vec![value; self.channels])
    }

    /// A shard's γ and β.
    fn affine(&self, pass: &Pass, shard: usize, beside: &Tensor) -> kernels::Result<[Tensor; 2]> {
        let of = |slot: Option<Slot>, neutral: f32| match slot {
            Some(slot) => Ok(pass.shared(shard, slot).clone()),
            None => self.constant(beside, neutral),
        };
        Ok([of(self.weight, 1.0)?, of(self.bias, 0.0)?])
    }

    fn normalize(&self, x: &Tensor, used: &Used) -> kernels::Result<Tensor> {
        let planes = self.planes(x.len() / (self.channels * self.size));
        apply(Kernel::Normalize { planes, relu: self.relu }, &used.after(&[x]))
    }

    /// dγ and dβ as plain sums over samples, for where the backward's own sums cover other samples
    /// than the gradient does. Each shard has one row of statistics, and no ReLU is joined.
    fn gradients_by_sample(
        &self,
        pass: &mut Pass,
        dy: &Batch,
        x: &Batch,
        used: &[Used],
    ) -> Result<()> {
        pass.set_gradient(self.bias, |_, group| {
            dy.channel_sums(group.samples.clone(), self.channels, None)
        })?;
        if self.weight.is_some_and(|slot| pass.trains(slot)) {
            let standardized = x.transform(|shard, piece, _| {
                self.normalize(piece, &self.standardizing(&used[shard])?)
            })?;
            pass.set_gradient(self.weight, |_, group| {
                dy.channel_sums(group.samples.clone(), self.channels, Some(&standardized))
            })?;
        }
        Ok(())
    }

    /// Whether replicas that share batch statistics have their own γ, β or gradients.
    fn has_unlike_partners(&self, pass: &Pass) -> bool {
        let parted = [self.weight, self.bias]
            .into_iter()
            .flatten()
            .any(|slot| pass.parts_within_a_group(slot));
        parted || pass.layout.statistics_group > pass.layout.gradient_group
    }

    /// Each channel of `x` times `inverse_std` and `gamma`.
    fn scale(&self, x: &Tensor, inverse_std: &Tensor, gamma: &Tensor) -> kernels::Result<Tensor> {
        let zero = self.constant(x, 0.0)?;
        self.normalize(
            x,
            &Used {
                mean: zero.clone(),
                inverse_std: inverse_std.clone(),
                gamma: gamma.clone(),
                beta: zero,
            },
        )
    }

    /// The statistics that a shard used, without its γ and β.
    fn standardizing(&self, used: &Used) -> kernels::Result<Used> {
        let (gamma, beta) = (self.constant(&used.mean, 1.0)?, self.constant(&used.mean, 0.0)?);
        Ok(Used { mean: used.mean.clone(), inverse_std: used.inverse_std.clone(), gamma, beta })
    }

    /// The running statistics, if this pass normalises with them.
    fn running_in_use(&self, pass: &Pass) -> Option<Running> {
        self.running.filter(|_| self.fixed || !pass.mode.training)
    }
}

impl Layer for BatchNorm {
    fn forward(&self, pass: &mut Pass, x: Batch, tracked: bool) -> Result<(Batch, Backward)> {
        match self.running_in_use(pass) {
            Some(running) => by_running::forward(*self, running, pass, x, tracked),
            None => by_batch::forward(*self, pass, x),
        }
    }

    fn with_relu(&self, pass: &Pass) -> Option<Box<dyn Layer>> {
        let by_sample = self.fixed || self.has_unlike_partners(pass);
        (!pass.mode.training || !by_sample).then(|| Box::new(Self { relu: true, ..*self }) as _)
    }
}
