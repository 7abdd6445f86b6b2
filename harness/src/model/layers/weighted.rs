//! What `conv2d` and `linear` both do: weights, bias, weight norm and autocast.

use std::ops::Range;

use replicheck_kernels::collective::{Batch, add, apply, scale_planes, sums};
use replicheck_kernels::order::Leaves;
use replicheck_kernels::{self as kernels, Conv, Kernel, Map, Planes, Tensor};

use crate::Result;
use crate::model::{Backward, Builder, Layer, Pass, Slot, Start};
use crate::support::keys::Checked;

#[derive(Clone, Copy)]
pub struct Weighted {
    /// Of no samples: each piece of a batch has its own number.
    conv: Conv,
    weight: Weight,
    bias: Option<Slot>,
}

#[derive(Clone, Copy)]
enum Weight {
    Plain(Slot),
    Normed { g: Slot, v: Slot },
}

impl Weighted {
    pub fn declare(
        builder: &mut Builder,
        conv: Conv,
        shape: &[usize],
        bias: bool,
        weight_norm: bool,
    ) -> Checked<Self> {
        let drawn = Start::Uniform {
            fan_in: shape[1..].iter().fold(1, |product, &size| size.saturating_mul(product)),
        };
        let mut parameter =
            |name: &str, shape: &[usize], start| builder.declare(name, shape, start);
        let plain = (!weight_norm).then(|| parameter("weight", shape, drawn)).transpose()?;
        let bias = bias.then(|| parameter("bias", &shape[..1], drawn)).transpose()?;
        let weight = match plain {
            Some(slot) => Weight::Plain(slot),
            None => Weight::Normed {
                g: parameter(
                    "weight_g",
                    &[conv.outputs, 1, 1, 1][..shape.len()],
                    Start::NormsOfNext,
                )?,
                v: parameter("weight_v", shape, drawn)?,
            },
        };
        let places: f64 = conv.window.output().iter().map(|&side| side as f64).product();
        builder.multiply_adds += places * (conv.outputs * conv.fan_in()) as f64;
        Ok(Self { conv, weight, bias })
    }

    fn of(&self, samples: usize) -> Conv {
        Conv { samples, ..self.conv }
    }

    fn row_sums(&self, a: &Tensor, b: &Tensor) -> kernels::Result<Tensor> {
        sums(Planes::rows(self.conv.outputs, self.conv.fan_in()), a, Some(b))
    }

    fn weights(&self, pass: &Pass, shard: usize) -> kernels::Result<Tensor> {
        match self.weight {
            Weight::Plain(slot) => Ok(pass.shared(shard, slot).clone()),
            Weight::Normed { g, v } => {
                let v = pass.shared(shard, v);
                scale_planes(
                    v,
                    &pass
                        .shared(shard, g)
                        .zip(Map::Divide, &self.row_sums(v, v)?.map(Map::Sqrt)?)?,
                )
            }
        }
    }

    fn weight_gradient(
        &self,
        dy: &Batch,
        x: &Batch,
        samples: Range<usize>,
    ) -> kernels::Result<Tensor> {
        let subtree = |samples: Range<usize>| {
            apply(
                Kernel::ConvWeightGradient(self.of(samples.len())),
                &[&dy.rows(samples.clone())?, &x.rows(samples)?],
            )
        };
        dy.reduce(samples, Leaves::chained(self.conv.window.output_size()), &subtree, &add)
    }

    /// Weight norm's backward runs once after the tree, for each run of replicas whose `g` and `v`
    /// hold the same bits. That is all of them, unless their weights have diverged.
    fn normed_gradients(
        &self,
        pass: &mut Pass,
        dy: &Batch,
        x: &Batch,
        [g, v]: [Slot; 2],
    ) -> Result<()> {
        let identity = |replica: usize| {
            Ok((
                replica / pass.layout.gradient_group,
                pass.tensor(replica, g).digest()?,
                pass.tensor(replica, v).digest()?,
            ))
        };
        let identities = (0..pass.held.len()).map(identity).collect::<Result<Vec<_>>>()?;
        let mut end = 0;
        for alike in identities.chunk_by(PartialEq::eq) {
            let first = end;
            end += alike.len();
            let samples = pass.run(first..end).samples;
            if samples.is_empty() {
                continue;
            }
            let dw = self.weight_gradient(dy, x, samples)?;
            let direction = pass.tensor(first, v);
            let norms = self.row_sums(direction, direction)?.map(Map::Sqrt)?;
            let gain = pass.tensor(first, g).zip(Map::Divide, &norms)?;
            let dg = self.row_sums(&dw, direction)?.zip(Map::Divide, &norms)?;
            let along = scale_planes(direction, &dg.zip(Map::Divide, &norms)?)?;
            let dv = scale_planes(&dw.zip(Map::Blend(1.0, -1.0), &along)?, &gain)?;
            pass.add_gradient(g, first, dg)?;
            pass.add_gradient(v, first, dv)?;
        }
        Ok(())
    }
}

impl Layer for Weighted {
    fn forward(&self, pass: &mut Pass, x: Batch, tracked: bool) -> Result<(Batch, Backward)> {
        let (layer, autocast) = (*self, pass.mode.autocast);
        let cast = move |tensor: &Tensor| {
            autocast.map_or_else(|| Ok(tensor.clone()), |to| tensor.map(Map::Round(to)))
        };
        let x = x.transform(|_, piece, _| cast(piece))?;
        let mut weights = Vec::new();
        let y = x.transform(|shard, piece, samples| {
            weights.push(cast(&layer.weights(pass, shard)?)?);
            let bias = layer.bias.map(|slot| cast(pass.shared(shard, slot))).transpose()?;
            let inputs: Vec<&Tensor> = [piece, &weights[shard]].into_iter().chain(&bias).collect();
            cast(&apply(Kernel::Conv { conv: layer.of(samples), bias: bias.is_some() }, &inputs)?)
        })?;
        let backward = move |pass: &mut Pass, dy: Batch| {
            let dy = dy.transform(|_, piece, _| cast(piece))?;
            pass.set_gradient(layer.bias, |_, group| {
                dy.channel_sums(group.samples.clone(), layer.conv.outputs, None)
            })?;
            match layer.weight {
                Weight::Plain(slot) => pass.set_gradient(Some(slot), |_, group| {
                    layer.weight_gradient(&dy, &x, group.samples.clone())
                })?,
                Weight::Normed { g, v } if pass.trains(g) || pass.trains(v) => {
                    layer.normed_gradients(pass, &dy, &x, [g, v])?
                }
                Weight::Normed { .. } => {}
            }
            drop(x);
            let input_gradient = |shard: usize, piece: &Tensor, samples: usize| {
                cast(&apply(
                    Kernel::ConvInputGradient(layer.of(samples)),
                    &[piece, &weights[shard]],
                )?)
            };
            Ok(tracked.then(|| dy.transform(input_gradient)).transpose()?)
        };
        Ok((y, Box::new(backward)))
    }
}
