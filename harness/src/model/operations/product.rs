//! Convolutions and matrix products. They all run on the convolution's three kernels.

use std::ops::Range;

use replicheck_kernels::collective::{Batch, add, apply};
use replicheck_kernels::order::Leaves;
use replicheck_kernels::{Conv, Kernel, Result, Tensor, Window};

use super::axes::{as_rows, last_axes, need, product, rows_of};
use super::window::check_window;
use crate::model::builder::{GraphBuilder, Value};
use crate::model::operation::{Gradient, Operation};
use crate::support::keys::Checked;

/// A product with shared weights.
#[derive(Clone, Copy)]
struct Convolution {
    /// Its `samples` are one sample's rows.
    conv: Conv,
    /// Whether it goes from the output of `conv` to its input.
    transposed: bool,
}

impl Convolution {
    fn of(self, samples: usize) -> Conv {
        Conv { samples: samples * self.conv.samples, ..self.conv }
    }

    /// The kernel from the input to the output, or back.
    fn kernel(self, samples: usize, back: bool, bias: bool) -> Kernel {
        match back == self.transposed {
            true => Kernel::Conv { conv: self.of(samples), bias },
            false => Kernel::ConvInputGradient(self.of(samples)),
        }
    }

    /// Each row counts as a sample of the sum.
    fn weight_gradient(self, dy: &Batch, x: &Batch, samples: Range<usize>) -> Result<Tensor> {
        let rows = self.conv.samples;
        let (dy, x) = if self.transposed { (x, dy) } else { (dy, x) };
        let (dy, x) = (as_rows(dy, rows), as_rows(x, rows));
        let subtree = |rows: Range<usize>| {
            let kernel = Kernel::ConvWeightGradient(Conv { samples: rows.len(), ..self.conv });
            apply(kernel, &[&dy.rows(rows.clone())?, &x.rows(rows)?])
        };
        let leaves = Leaves::chained(self.conv.window.output_size());
        dy.reduce(rows_of(samples, rows), leaves, &subtree, &add)
    }
}

impl Operation for Convolution {
    fn run(&self, inputs: &[Batch]) -> Result<(Batch, Vec<Gradient>)> {
        let (layer, x, weights) = (*self, inputs[0].clone(), inputs[1].clone());
        let y = x.transform(|shard, _, samples| {
            let pieces: Vec<&Tensor> = inputs.iter().map(|input| &input.pieces()[shard]).collect();
            apply(layer.kernel(samples, false, inputs.len() == 3), &pieces)
        })?;
        let Conv { samples: rows, outputs, .. } = layer.conv;
        let mut gradients = vec![
            Gradient::by_piece(move |shard, dy, samples| {
                apply(layer.kernel(samples, true, false), &[dy, &weights.pieces()[shard]])
            }),
            Gradient::by_range(move |dy, samples| layer.weight_gradient(dy, &x, samples)),
            Gradient::by_range(move |dy, samples| {
                as_rows(dy, rows).channel_sums(rows_of(samples, rows), outputs, None)
            }),
        ];
        gradients.truncate(inputs.len());
        Ok((y, gradients))
    }

    fn takes_shared(&self, input: usize) -> bool {
        input > 0
    }

    fn autocasts(&self) -> bool {
        true
    }

    fn multiply_adds(&self) -> f64 {
        self.conv.output().elements() as f64 * self.conv.fan_in() as f64
    }
}

/// `inputs` are x, the weights and perhaps a bias.
fn weighted(
    graph: &mut GraphBuilder,
    layer: Convolution,
    inputs: &[Value],
    shape: &[usize],
) -> Checked<Value> {
    need(inputs[1..].iter().all(Value::is_shared), "weights that all samples share")?;
    let outputs = layer.conv.outputs;
    let fits = inputs.get(2).is_none_or(|bias| bias.shape == [outputs]);
    need(fits, format_args!("a bias of the shape [{outputs}]"))?;
    graph.operation(layer, &inputs.iter().collect::<Vec<_>>(), shape)
}

fn fitting_weights(fits: bool, inputs: &[Value]) -> Checked<()> {
    let (x, weights) = (&inputs[0].shape, &inputs[1].shape);
    need(fits, format_args!("weights that fit an input of the shape {x:?}, and has {weights:?}"))
}

pub fn linear(graph: &mut GraphBuilder, inputs: &[Value]) -> Checked<Value> {
    let (rows, [features]) = last_axes(&inputs[0].shape)?;
    let (more, [outputs, taken]) = last_axes(&inputs[1].shape)?;
    fitting_weights(more.is_empty() && taken == features, inputs)?;
    let (samples, window) = (product(rows), Window::POINT);
    let conv = Conv { samples, inputs: features, outputs, groups: 1, window };
    weighted(graph, Convolution { conv, transposed: false }, inputs, &[rows, &[outputs]].concat())
}

#[derive(Clone, Copy)]
pub struct ConvSettings {
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub groups: usize,
}

/// The convolution of an input of this shape, and the shape of its output.
fn geometry(shape: &[usize], inputs: &[Value], how: ConvSettings) -> Checked<(Conv, Vec<usize>)> {
    let ConvSettings { stride, padding, groups } = how;
    let (rows, [channels, height, width]) = last_axes(shape)?;
    let (more, [outputs, in_group, kernel @ ..]) = last_axes::<4>(&inputs[1].shape)?;
    let divides = in_group.checked_mul(groups) == Some(channels) && outputs.is_multiple_of(groups);
    fitting_weights(more.is_empty() && divides, inputs)?;
    let window = check_window(Window { input: [height, width], kernel, stride, padding })?;
    let conv = Conv { samples: product(rows), inputs: channels, outputs, groups, window };
    Ok((conv, [rows, &[outputs], &window.output()].concat()))
}

pub fn conv(graph: &mut GraphBuilder, inputs: &[Value], how: ConvSettings) -> Checked<Value> {
    let (conv, shape) = geometry(&inputs[0].shape, inputs, how)?;
    weighted(graph, Convolution { conv, transposed: false }, inputs, &shape)
}

/// Several shapes of the output can fit, so `shape` says which.
pub fn conv_transpose(
    graph: &mut GraphBuilder,
    inputs: &[Value],
    how: ConvSettings,
    shape: &[usize],
) -> Checked<Value> {
    let (conv, taken) = geometry(shape, inputs, how)?;
    let rule = format_args!("an input of the shape {taken:?}, and has {:?}", inputs[0].shape);
    need(taken == inputs[0].shape, rule)?;
    weighted(graph, Convolution { conv, transposed: true }, inputs, shape)
}

/// Each pair of matrices is one group of a convolution, whose weights are the left matrix.
#[derive(Clone, Copy)]
struct MatMul {
    /// Those of one sample.
    pairs: usize,
    rows: usize,
    inner: usize,
    columns: usize,
}

impl MatMul {
    fn of(self, samples: usize) -> Conv {
        let groups = samples * self.pairs;
        let window = Window { input: [1, self.columns], ..Window::POINT };
        Conv {
            samples: 1,
            inputs: groups * self.inner,
            outputs: groups * self.rows,
            groups,
            window,
        }
    }
}

impl Operation for MatMul {
    fn run(&self, inputs: &[Batch]) -> Result<(Batch, Vec<Gradient>)> {
        let (product, a, b) = (*self, inputs[0].clone(), inputs[1].clone());
        let y = b.transform(|shard, b, samples| {
            apply(Kernel::Conv { conv: product.of(samples), bias: false }, &[b, &a.pieces()[shard]])
        })?;
        let of_a = Gradient::by_piece(move |shard, dy, samples| {
            apply(Kernel::ConvWeightGradient(product.of(samples)), &[dy, &b.pieces()[shard]])
        });
        let of_b = Gradient::by_piece(move |shard, dy, samples| {
            apply(Kernel::ConvInputGradient(product.of(samples)), &[dy, &a.pieces()[shard]])
        });
        Ok((y, vec![of_a, of_b]))
    }

    fn autocasts(&self) -> bool {
        true
    }

    fn multiply_adds(&self) -> f64 {
        (self.pairs * self.rows * self.inner) as f64 * self.columns as f64
    }
}

pub fn matmul(graph: &mut GraphBuilder, a: &Value, b: &Value) -> Checked<Value> {
    let (leading, [rows, inner]) = last_axes(&a.shape)?;
    let (others, [taken, columns]) = last_axes(&b.shape)?;
    need(
        leading == others && inner == taken,
        format_args!("shapes […, m, k] and […, k, n], and has {:?} and {:?}", a.shape, b.shape),
    )?;
    let operation = MatMul { pairs: product(leading), rows, inner, columns };
    graph.operation(operation, &[a, b], &[leading, &[rows, columns]].concat())
}
