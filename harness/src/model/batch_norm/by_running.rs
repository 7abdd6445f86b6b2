//! BatchNorm in evaluation mode: a fixed scale and shift for each channel.

use replicheck_kernels::collective::Batch;
use replicheck_kernels::{Map, Tensor};

use super::common::{Backward, BatchNorm, Used};
use super::running::Running;
use crate::Result;
use crate::model::pass::Pass;

pub fn forward(
    layer: BatchNorm,
    running: Running,
    pass: &mut Pass,
    x: Batch,
    tracked: bool,
) -> Result<(Batch, Backward)> {
    let mut used = Vec::new();
    let y = x.transform(|shard, piece, _| {
        let [gamma, beta] = layer.affine(pass, shard, piece)?;
        let inverse_std = pass.shared(shard, running.variance).map(Map::InverseStd(layer.eps))?;
        used.push(Used {
            mean: pass.shared(shard, running.mean).clone(),
            inverse_std,
            gamma,
            beta,
        });
        layer.normalize(piece, &used[shard])
    })?;
    let backward = move |pass: &mut Pass, dy: Batch| {
        layer.gradients_by_sample(pass, &dy, &x, &used)?;
        let scaled = |shard: usize, piece: &Tensor, _| {
            layer.scale(piece, &used[shard].inverse_std, &used[shard].gamma)
        };
        Ok(tracked.then(|| dy.transform(scaled)).transpose()?)
    };
    Ok((y, Box::new(backward)))
}
