//! Operations that move elements, and the sum, which is the backward of `expand`.

use replicheck_kernels::collective::{Batch, apply};
use replicheck_kernels::{Kernel, Part, Result, Tensor};

use super::axes::{Reduction, View, around, need, padded};
use crate::model::builder::{GraphBuilder, Value};
use crate::model::operation::{Gradient, Operation};
use crate::model::tensor::elements;
use crate::support::keys::Checked;

/// A linear function of one value. The backward of each is another.
#[derive(Clone)]
enum Linear {
    Copy(View),
    Sum(Reduction),
    /// Adds zeros before and after each of `rows` rows.
    Pad {
        rows: usize,
        before: usize,
        after: usize,
    },
}

impl Linear {
    fn of(&self, x: &Batch) -> Result<Batch> {
        match *self {
            Self::Copy(ref view) => view.of(x),
            Self::Sum(ref reduction) => reduction.of_each(x, None),
            Self::Pad { rows, before, after } => x.transform(|_, piece, samples| {
                let parts =
                    [Part::Zeros(before), Part::Input(x.width() / rows), Part::Zeros(after)];
                apply(Kernel::Join { rows: samples * rows, parts: parts.into() }, &[piece])
            }),
        }
    }
}

struct Moved {
    forward: Linear,
    backward: Linear,
}

impl Operation for Moved {
    fn run(&self, inputs: &[Batch]) -> Result<(Batch, Vec<Gradient>)> {
        let backward = self.backward.clone();
        Ok((self.forward.of(&inputs[0])?, vec![Gradient::of_each(move |dy| backward.of(dy))]))
    }
}

pub fn permute(graph: &mut GraphBuilder, x: &Value, axes: &[usize]) -> Checked<Value> {
    let back = (0..x.shape.len()).map(|axis| axes.iter().position(|&moved| moved == axis));
    let back: Vec<usize> = back.flatten().collect();
    need(
        back.len() == x.shape.len() && axes.len() == back.len(),
        format_args!("each axis of {:?} once, and has {axes:?}", x.shape),
    )?;
    let shape: Vec<usize> = axes.iter().map(|&axis| x.shape[axis]).collect();
    let forward = Linear::Copy(View::permuted(&x.shape, axes));
    let backward = Linear::Copy(View::permuted(&shape, &back));
    graph.operation(Moved { forward, backward }, &[x], &shape)
}

pub fn expand(graph: &mut GraphBuilder, x: &Value, shape: &[usize]) -> Checked<Value> {
    let from = padded(&x.shape, shape.len().max(x.shape.len()));
    need(
        from.len() == shape.len() && from.iter().zip(shape).all(|(&a, &b)| a == b || a == 1),
        format_args!("a shape that broadcasts to {shape:?}, and has {:?}", x.shape),
    )?;
    let forward = Linear::Copy(View::expanded(&from, shape));
    let backward = Linear::Sum(Reduction::new(shape, &from));
    graph.operation(Moved { forward, backward }, &[x], shape)
}

/// The summed axes stay, with size 1.
pub fn sum(graph: &mut GraphBuilder, x: &Value, axes: &[usize]) -> Checked<Value> {
    let mut shape = x.shape.clone();
    for &axis in axes {
        around(&x.shape, axis)?;
        shape[axis] = 1;
    }
    let forward = Linear::Sum(Reduction::new(&x.shape, &shape));
    let backward = Linear::Copy(View::expanded(&shape, &x.shape));
    graph.operation(Moved { forward, backward }, &[x], &shape)
}

pub fn slice(
    graph: &mut GraphBuilder,
    x: &Value,
    axis: usize,
    start: usize,
    count: usize,
) -> Checked<Value> {
    let [rows, size, inner] = around(&x.shape, axis)?;
    need(
        start < size && count <= size - start,
        format_args!("{count} elements from {start} on along axis {axis} of {:?}", x.shape),
    )?;
    let (before, end) = (start * inner, (start + count) * inner);
    let forward = Linear::Copy(View::columns(rows, size * inner, before..end));
    let backward = Linear::Pad { rows, before, after: size * inner - end };
    let mut shape = x.shape.clone();
    shape[axis] = count;
    graph.operation(Moved { forward, backward }, &[x], &shape)
}

/// Puts the rows of several values side by side.
struct Concat {
    rows: usize,
}

impl Operation for Concat {
    fn run(&self, inputs: &[Batch]) -> Result<(Batch, Vec<Gradient>)> {
        let widths: Vec<usize> = inputs.iter().map(|input| input.width() / self.rows).collect();
        let y = inputs[0].transform(|shard, _, samples| {
            let pieces: Vec<&Tensor> = inputs.iter().map(|input| &input.pieces()[shard]).collect();
            let parts = widths.iter().copied().map(Part::Input).collect();
            apply(Kernel::Join { rows: samples * self.rows, parts }, &pieces)
        })?;
        let gradients = widths.iter().scan(0, |end, width| {
            let start = std::mem::replace(end, *end + width);
            let view = View::columns(self.rows, y.width() / self.rows, start..*end);
            Some(Gradient::of_each(move |dy| view.of(dy)))
        });
        Ok((y.clone(), gradients.collect()))
    }
}

/// There is at least one part.
pub fn concat(graph: &mut GraphBuilder, parts: &[Value], axis: usize) -> Checked<Value> {
    let [rows, ..] = around(&parts[0].shape, axis)?;
    let mut shape = parts[0].shape.clone();
    for part in &parts[1..] {
        let fits = part.shape.len() == shape.len()
            && (0..shape.len()).all(|other| other == axis || part.shape[other] == shape[other]);
        let shapes = format_args!("{:?} and {:?}", parts[0].shape, part.shape);
        need(fits, format_args!("shapes that differ only along axis {axis}, and has {shapes}"))?;
        shape[axis] += part.shape[axis];
        elements("the result", &shape)?;
    }
    graph.operation(Concat { rows }, &parts.iter().collect::<Vec<_>>(), &shape)
}
