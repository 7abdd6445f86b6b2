//! BatchNorm, local or synchronised: a group of replicas normalises with its samples' statistics.

mod by_batch;
mod by_running;
mod common;
mod running;

use replicheck_kernels::collective::Batch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::model::{Backward, BatchNormInfo, Builder, Layer, Pass, Start};
use crate::support::keys::{self, Checked};
use common::BatchNorm;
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
        let mut declare = |name, value| builder.declare(name, &[channels], Start::Constant(value));
        let weight = affine.then(|| declare("weight", 1.0)).transpose()?;
        let bias = affine.then(|| declare("bias", 0.0)).transpose()?;
        let mut running = None;
        if tracks {
            let (mean, variance) = (declare("running_mean", 0.0)?, declare("running_var", 1.0)?);
            builder.tensors[mean].fixed = fixed;
            builder.tensors[variance].fixed = fixed;
            let counter = builder.declare("num_batches_tracked", &[], Start::Constant(0.0))?;
            running = Some(Running { mean, variance, counter, momentum });
        }
        builder.batch_norms.push(BatchNormInfo {
            name: builder.name.clone(),
            size,
            cumulative: momentum.is_none() && tracks && !fixed,
            batch_statistics_in_training: !fixed,
            batch_statistics_in_evaluation: !tracks,
        });
        Ok(BatchNorm { channels, size, eps, weight, bias, running, fixed, relu: false })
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
        let by_sample = self.fixed || self.differs_within_a_group(pass);
        (!pass.mode.training || !by_sample).then(|| Box::new(Self { relu: true, ..*self }) as _)
    }
}
