//! What both modes of BatchNorm use.

use replicheck_kernels::collective::{Batch, apply};
use replicheck_kernels::{self as kernels, Kernel, Planes, Tensor};

use super::running::Running;
use crate::Result;
use crate::model::pass::Pass;
use crate::model::tensor::Slot;

/// Turns the output's gradient into the input's, if that is wanted, and sets those of γ and β.
pub type Backward = Box<dyn FnOnce(&mut Pass, Batch) -> Result<Option<Batch>>>;

#[derive(Clone, Copy)]
pub struct BatchNorm {
    pub channels: usize,
    pub size: usize,
    pub eps: f32,
    pub weight: Option<Slot>,
    pub bias: Option<Slot>,
    pub running: Option<Running>,
    /// Whether it normalises with the running statistics.
    pub fixed: bool,
    /// Whether it does the work of a ReLU that follows it.
    pub relu: bool,
}

/// What one shard normalises with: one row of means and of inverse deviations for each of its groups.
pub struct Used {
    pub mean: Tensor,
    pub inverse_std: Tensor,
    pub gamma: Tensor,
    pub beta: Tensor,
}

impl Used {
    /// The inputs of a BatchNorm kernel.
    pub fn after<'a>(&'a self, batches: &[&'a Tensor]) -> Vec<&'a Tensor> {
        [batches, &[&self.mean, &self.inverse_std, &self.gamma, &self.beta]].concat()
    }
}

impl BatchNorm {
    pub fn planes(&self, samples: usize) -> Planes {
        Planes { samples, channels: self.channels, size: self.size }
    }

    pub fn constant(&self, beside: &Tensor, value: f32) -> kernels::Result<Tensor> {
        beside.device().upload(&vec![value; self.channels])
    }

    /// A shard's γ and β.
    pub fn affine(
        &self,
        pass: &Pass,
        shard: usize,
        beside: &Tensor,
    ) -> kernels::Result<[Tensor; 2]> {
        let of = |slot: Option<Slot>, neutral: f32| match slot {
            Some(slot) => Ok(pass.shared(shard, slot).clone()),
            None => self.constant(beside, neutral),
        };
        Ok([of(self.weight, 1.0)?, of(self.bias, 0.0)?])
    }

    pub fn normalize(&self, x: &Tensor, used: &Used) -> kernels::Result<Tensor> {
        let planes = self.planes(x.len() / (self.channels * self.size));
        apply(Kernel::Normalize { planes, relu: self.relu }, &used.after(&[x]))
    }

    /// dγ and dβ as plain sums over samples, for where the backward's own sums cover other samples
    /// than the gradient does. Each shard has one row of statistics, and no ReLU is fused.
    pub fn gradients_by_sample(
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
    pub fn differs_within_a_group(&self, pass: &Pass) -> bool {
        let diverged = [self.weight, self.bias]
            .into_iter()
            .flatten()
            .any(|slot| pass.differs_within_a_group(slot));
        diverged || pass.layout.statistics_group > pass.layout.gradient_group
    }

    /// Each channel of `x` times `inverse_std` and `gamma`.
    pub fn scale(
        &self,
        x: &Tensor,
        inverse_std: &Tensor,
        gamma: &Tensor,
    ) -> kernels::Result<Tensor> {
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
    pub fn standardizing(&self, used: &Used) -> kernels::Result<Used> {
        let (gamma, beta) = (self.constant(&used.mean, 1.0)?, self.constant(&used.mean, 0.0)?);
        Ok(Used { mean: used.mean.clone(), inverse_std: used.inverse_std.clone(), gamma, beta })
    }

    /// Whether a pass changes its running statistics.
    pub fn updates(&self) -> bool {
        self.running.is_some() && !self.fixed
    }
}
