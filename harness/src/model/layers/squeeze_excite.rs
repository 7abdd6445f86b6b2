//! A gate on each channel, computed from the channels' means.

use replicheck_kernels::collective::{Batch, scale_planes, sums};
use replicheck_kernels::{Map, Planes};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Kind;
use super::activation::{ReluKeys, SigmoidKeys};
use super::global_avg_pool::GlobalAvgPoolKeys;
use super::linear::LinearKeys;
use crate::Result;
use crate::model::{Backward, Builder, Chain, Layer, Pass};
use crate::support::keys::{self, Checked};

/// x · sigmoid(fc2(relu(fc1(channel means)))), with the linear layers `NAME.fc1` and `NAME.fc2`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqueezeExciteKeys {
    /// The features between the two linear layers.
    hidden: usize,
}

pub struct SqueezeExcite {
    gate: Chain,
}

impl SqueezeExciteKeys {
    pub fn build(&self, builder: &mut Builder) -> Checked<SqueezeExcite> {
        let linear = |out| Kind::Linear(LinearKeys { out, bias: true, weight_norm: false });
        let parts = [
            ("pool", Kind::GlobalAvgPool(GlobalAvgPoolKeys {})),
            ("fc1", linear(keys::count("hidden", self.hidden)?)),
            ("relu", Kind::Relu(ReluKeys {})),
            ("fc2", linear(builder.shape[0])),
            ("sigmoid", Kind::Sigmoid(SigmoidKeys {})),
        ];
        let shape = builder.shape.clone();
        let links =
            parts.iter().map(|(part, kind)| builder.link(format!("{}.{part}", builder.name), kind));
        let gate = Chain(links.collect::<Checked<_>>()?);
        builder.shape = shape;
        Ok(SqueezeExcite { gate })
    }
}

impl Layer for SqueezeExcite {
    fn forward(&self, pass: &mut Pass, x: Batch, tracked: bool) -> Result<(Batch, Backward)> {
        let (gate, gate_backward) = self.gate.forward(pass, x.clone(), tracked)?;
        let gated = |batch: &Batch, gate: &Batch| {
            batch.transform(|shard, piece, _| scale_planes(piece, &gate.pieces()[shard]))
        };
        let y = gated(&x, &gate)?;
        let backward = move |pass: &mut Pass, dy: Batch| {
            let size = x.width() / gate.width();
            let of_gate = dy.transform(|shard, piece, _| {
                sums(Planes::rows(piece.len() / size, size), piece, Some(&x.pieces()[shard]))
            })?;
            let through_gate = gate_backward(pass, of_gate)?;
            Ok(through_gate
                .map(|through_gate| gated(&dy, &gate)?.zip(Map::Add, &through_gate))
                .transpose()?)
        };
        Ok((y, Box::new(backward)))
    }
}
