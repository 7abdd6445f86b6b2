//! The BatchNorm layer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::builder::Builder;
use crate::model::batch_norm::{BatchNorm, Momentum, Running, check_eps};
use crate::model::builder::Value;
use crate::model::tensor::Start;
use crate::state::DType;
use crate::support::keys::{self, Checked};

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

impl BatchNormKeys {
    pub fn build(&self, builder: &mut Builder, x: &Value) -> Checked<Value> {
        let Self { affine, track_running_stats: tracks, use_running_stats, .. } = *self;
        let eps = check_eps(self.eps)?;
        keys::require(
            tracks || !use_running_stats,
            "use_running_stats",
            "be false where `track_running_stats` is",
        )?;
        let momentum = self.momentum.checked()?;
        let (channels, size) = (x.shape[0], x.elements() / x.shape[0]);
        let mut declare =
            |name, value| builder.parameter(name, &[channels], Start::Constant(value));
        let weight = affine.then(|| declare("weight", 1.0)).transpose()?;
        let bias = affine.then(|| declare("bias", 0.0)).transpose()?;
        let mut running = None;
        if tracks {
            running = Some(Running {
                mean: builder.buffer("running_mean", &[channels], DType::F32, 0.0)?,
                variance: builder.buffer("running_var", &[channels], DType::F32, 1.0)?,
                counter: Some(builder.buffer("num_batches_tracked", &[], DType::I64, 0.0)?),
                momentum,
            });
        }
        let fixed = use_running_stats || tracks && !builder.training;
        let layer = BatchNorm { channels, size, eps, weight, bias, running, fixed, relu: false };
        builder.graph.batch_norm(layer, x)
    }
}
