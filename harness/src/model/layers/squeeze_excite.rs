//! A gate on each channel, computed from the channels' means.

use replicheck_kernels::collective::{Batch, scale_planes, sums};
use replicheck_kernels::{Map, Planes};

use crate::Result;
use crate::model::{Backward, Chain, Layer, Pass};

pub struct SqueezeExcite {
    pub gate: Chain,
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
