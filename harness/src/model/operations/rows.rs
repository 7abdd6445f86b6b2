//! Functions of each row along the last axis.

use replicheck_kernels::collective::{Batch, apply, scale_planes};
use replicheck_kernels::{Groups, Kernel, Result};

use super::axes::{last_axes, need};
use crate::model::builder::{GraphBuilder, Value};
use crate::model::operation::{Gradient, Operation};
use crate::support::keys::Checked;

struct Softmax {
    size: usize,
    empty_rows_zero: bool,
}

impl Operation for Softmax {
    fn run(&self, inputs: &[Batch]) -> Result<(Batch, Vec<Gradient>)> {
        let Self { size, empty_rows_zero } = *self;
        let y = inputs[0].transform(|_, x, _| {
            apply(Kernel::Softmax { rows: x.len() / size, size, empty_rows_zero }, &[x])
        })?;
        let kept = y.clone();
        let gradient = Gradient::by_piece(move |shard, dy, _| {
            let kernel = Kernel::SoftmaxBackward { rows: dy.len() / size, size };
            apply(kernel, &[dy, &kept.pieces()[shard]])
        });
        Ok((y, vec![gradient]))
    }
}

pub fn softmax(graph: &mut GraphBuilder, x: &Value, empty_rows_zero: bool) -> Checked<Value> {
    let (_, [size]) = last_axes(&x.shape)?;
    graph.operation(Softmax { size, empty_rows_zero }, &[x], &x.shape)
}

/// BatchNorm's kernels, with each row as a channel of one sample.
struct Normalize {
    size: usize,
    eps: f32,
}

impl Operation for Normalize {
    fn run(&self, inputs: &[Batch]) -> Result<(Batch, Vec<Gradient>)> {
        let Self { size, eps } = *self;
        let groups = move |len: usize| Groups { samples: vec![1], channels: len / size, size };
        let mut kept = Vec::new();
        let y = inputs[0].transform(|_, x, _| {
            let (device, rows) = (x.device(), x.len() / size);
            let (ones, zeros) =
                (device.upload(&vec![1.0; rows])?, device.upload(&vec![0.0; rows])?);
            let kernel = Kernel::BatchNorm { groups: groups(x.len()), eps, relu: false };
            let [y, mean, _, inverse_std] = device.run(kernel, &[x, &ones, &zeros])?;
            kept.push([x.clone(), mean, inverse_std, ones, zeros]);
            Ok(y)
        })?;
        let gradient = Gradient::by_piece(move |shard, dy, _| {
            let kernel = Kernel::BatchNormBackward { groups: groups(dy.len()), relu: false };
            let inputs: Vec<_> = [dy].into_iter().chain(&kept[shard]).collect();
            dy.device().run(kernel, &inputs).map(|[dx, _, _]| dx)
        });
        Ok((y, vec![gradient]))
    }
}

pub fn normalize(graph: &mut GraphBuilder, x: &Value, eps: f32) -> Checked<Value> {
    let (_, [size]) = last_axes(&x.shape)?;
    graph.operation(Normalize { size, eps }, &[x], &x.shape)
}

struct CrossEntropy {
    classes: usize,
}

impl Operation for CrossEntropy {
    fn run(&self, inputs: &[Batch]) -> Result<(Batch, Vec<Gradient>)> {
        let mut slopes = Vec::new();
        let losses = inputs[0].transform(|shard, logits, _| {
            let (device, labels) = (logits.device(), &inputs[1].pieces()[shard]);
            let kernel = Kernel::CrossEntropy { samples: labels.len(), classes: self.classes };
            let ones = device.upload(&vec![1.0; labels.len()])?;
            let [losses, _, slope] = device.run(kernel, &[logits, labels, &ones])?;
            slopes.push(slope);
            Ok(losses)
        })?;
        let gradient = Gradient::by_piece(move |shard, dy, _| scale_planes(&slopes[shard], dy));
        Ok((losses, vec![gradient, Gradient::None]))
    }

    fn is_differentiable(&self, input: usize) -> bool {
        input == 0
    }
}

pub fn cross_entropy(graph: &mut GraphBuilder, logits: &Value, labels: &Value) -> Checked<Value> {
    let (rows, [classes]) = last_axes(&logits.shape)?;
    let rule = format_args!("labels of the shape {rows:?}, and has {:?}", labels.shape);
    need(labels.shape == rows, rule)?;
    graph.limit_indices(labels, classes);
    graph.operation(CrossEntropy { classes }, &[logits, labels], rows)
}
