//! Weights as a direction `v` and a length `g` for each output.

use replicheck_kernels::collective::{Batch, scale_planes, sums};
use replicheck_kernels::{Map, Planes, Result, Tensor};

use super::axes::need;
use crate::model::builder::{GraphBuilder, Value};
use crate::model::operation::{Gradient, Operation};
use crate::support::keys::Checked;

struct WeightNorm;

/// What the forward found in one piece.
#[derive(Clone)]
struct Kept {
    v: Tensor,
    norms: Tensor,
    /// g over the norms.
    gain: Tensor,
}

fn row_products(a: &Tensor, b: &Tensor, rows: usize) -> Result<Tensor> {
    sums(Planes::rows(rows, a.len() / rows), a, Some(b))
}

impl Kept {
    fn gradient_of_g(&self, dw: &Tensor) -> Result<Tensor> {
        row_products(dw, &self.v, self.norms.len())?.zip(Map::Divide, &self.norms)
    }

    fn gradient_of_v(&self, dw: &Tensor) -> Result<Tensor> {
        let along = scale_planes(&self.v, &self.gradient_of_g(dw)?.zip(Map::Divide, &self.norms)?)?;
        scale_planes(&dw.zip(Map::Blend(1.0, -1.0), &along)?, &self.gain)
    }
}

impl Operation for WeightNorm {
    fn run(&self, inputs: &[Batch]) -> Result<(Batch, Vec<Gradient>)> {
        let mut kept = Vec::new();
        let weights = inputs[0].transform(|shard, v, _| {
            let g = &inputs[1].pieces()[shard];
            let norms = row_products(v, v, g.len())?.map(Map::Sqrt)?;
            kept.push(Kept { v: v.clone(), gain: g.zip(Map::Divide, &norms)?, norms });
            scale_planes(v, &kept[shard].gain)
        })?;
        let gradients = [Kept::gradient_of_v, Kept::gradient_of_g].map(|gradient| {
            let kept = kept.clone();
            Gradient::by_piece(move |shard, dw, _| gradient(&kept[shard], dw))
        });
        Ok((weights, gradients.into()))
    }
}

pub fn weight_norm(graph: &mut GraphBuilder, v: &Value, g: &Value) -> Checked<Value> {
    let rule = format_args!("one g for each row of {:?}, and has {:?}", v.shape, g.shape);
    need(v.shape.first() == Some(&g.elements()), rule)?;
    graph.operation(WeightNorm, &[v, g], &v.shape)
}
