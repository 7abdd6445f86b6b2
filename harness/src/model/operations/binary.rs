//! Functions of two elements, with broadcasting.

use replicheck_kernels::collective::{Batch, apply};
use replicheck_kernels::{Kernel, Map, Result};

use super::axes::{Reduction, need, padded};
use super::unary::{Function, unary};
use crate::model::builder::{GraphBuilder, Value};
use crate::model::operation::{Gradient, Operation};
use crate::support::keys::Checked;

#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    /// A comparison, which has no gradient.
    Compare(Map),
    /// The first operand where the second is not 0, and else this number.
    KeepWhere(f32),
    /// The first operand where the second is 0, and else this number.
    KeepUnless(f32),
}

#[derive(Clone)]
struct Operand {
    /// Of the result's rank.
    shape: Vec<usize>,
    /// Whether it is shared and the result is not.
    shared: bool,
}

struct Binary {
    arithmetic: Arithmetic,
    operands: [Operand; 2],
    result: Operand,
}

/// An operand with its value.
type Held = (Operand, Batch);

fn combine(map: Map, a: &Held, b: &Held) -> Result<Batch> {
    let rows = if a.0.shared { &b.1 } else { &a.1 };
    rows.transform(|shard, _, samples| {
        let [a_shape, b_shape] = [&a.0, &b.0]
            .map(|one| [&[if one.shared { 1 } else { samples }], &one.shape[..]].concat());
        let (a, b) = (&a.1.pieces()[shard], &b.1.pieces()[shard]);
        if a_shape == b_shape {
            return a.zip(map, b);
        }
        apply(Kernel::Broadcast { map, a: a_shape, b: b_shape }, &[a, b])
    })
}

impl Binary {
    /// The gradient of an operand. `terms` gives it in the result's shape, or two factors of it.
    fn reduced(
        &self,
        operand: usize,
        terms: impl FnOnce(Held) -> Result<(Batch, Option<Batch>)> + 'static,
    ) -> Gradient {
        let (Operand { shape, shared }, result) = (&self.operands[operand], self.result.clone());
        let reduction = Reduction::new(&result.shape, shape);
        if *shared {
            return Gradient::Summed(Box::new(move |dy, ranges| {
                let (terms, factors) = terms((result, dy.clone()))?;
                reduction.over_samples(&terms, factors.as_ref(), ranges)
            }));
        }
        Gradient::of_each(move |dy| match (terms((result, dy.clone()))?, reduction.is_empty()) {
            ((terms, factors), false) => reduction.of_each(&terms, factors.as_ref()),
            ((terms, Some(factors)), true) => terms.zip(Map::Multiply, &factors),
            ((terms, None), true) => Ok(terms),
        })
    }

    /// The gradient of an operand, as `map` of the result's gradient and `other`.
    fn through(&self, operand: usize, map: Map, other: Held) -> Gradient {
        // A product with a whole tensor is taken inside the sum, which changes no bit.
        let whole = map == Map::Multiply && !other.0.shared && other.0.shape == self.result.shape;
        self.reduced(operand, move |dy| match whole {
            true => Ok((dy.1, Some(other.1))),
            false => Ok((combine(map, &dy, &other)?, None)),
        })
    }
}

impl Operation for Binary {
    fn run(&self, inputs: &[Batch]) -> Result<(Batch, Vec<Gradient>)> {
        let [a, b] = [0, 1].map(|at| (self.operands[at].clone(), inputs[at].clone()));
        let map = match self.arithmetic {
            Arithmetic::Add => Map::Add,
            Arithmetic::Sub => Map::Subtract,
            Arithmetic::Mul => Map::Multiply,
            Arithmetic::Div => Map::Divide,
            Arithmetic::Compare(map) => map,
            Arithmetic::KeepWhere(fill) => Map::KeepWhere(fill),
            Arithmetic::KeepUnless(fill) => Map::KeepUnless(fill),
        };
        let y = combine(map, &a, &b)?;
        let unchanged = |operand| self.reduced(operand, |dy| Ok((dy.1, None)));
        let negated = |terms: Batch| Ok((terms.map(Map::Scale(-1.0))?, None));
        let gradients = match self.arithmetic {
            Arithmetic::Add => [unchanged(0), unchanged(1)],
            Arithmetic::Sub => [unchanged(0), self.reduced(1, move |dy| negated(dy.1))],
            Arithmetic::Mul => [self.through(0, map, b), self.through(1, map, a)],
            Arithmetic::Div => {
                let (y, divisor) = (y.clone(), b.clone());
                let of_divisor = self.reduced(1, move |(result, dy)| {
                    let product = (result, dy.zip(Map::Multiply, &y)?);
                    negated(combine(Map::Divide, &product, &divisor)?)
                });
                [self.through(0, map, b), of_divisor]
            }
            Arithmetic::Compare(_) => [Gradient::None, Gradient::None],
            Arithmetic::KeepWhere(_) => [self.through(0, Map::KeepWhere(0.0), b), Gradient::None],
            Arithmetic::KeepUnless(_) => [self.through(0, Map::KeepUnless(0.0), b), Gradient::None],
        };
        Ok((y, gradients.into()))
    }

    fn takes_shared(&self, input: usize) -> bool {
        self.operands[input].shared
    }

    fn is_differentiable(&self, input: usize) -> bool {
        match self.arithmetic {
            Arithmetic::Compare(_) => false,
            Arithmetic::KeepWhere(_) | Arithmetic::KeepUnless(_) => input == 0,
            _ => true,
        }
    }
}

pub fn binary(graph: &mut GraphBuilder, how: Arithmetic, a: &Value, b: &Value) -> Checked<Value> {
    let rank = a.shape.len().max(b.shape.len());
    let per_sample = !(a.is_shared() && b.is_shared());
    let operands = [a, b].map(|value| Operand {
        shape: padded(&value.shape, rank),
        shared: per_sample && value.is_shared(),
    });
    let pairs = || operands[0].shape.iter().zip(&operands[1].shape);
    need(
        pairs().all(|(&a, &b)| a == b || a == 1 || b == 1),
        format_args!("shapes that broadcast, and has {:?} and {:?}", a.shape, b.shape),
    )?;
    let shape: Vec<usize> = pairs().map(|(&a, &b)| a.max(b)).collect();
    match (how, a.number, b.number) {
        (Arithmetic::Mul, _, Some(by)) => unary(graph, Function::times(by), &a.reshaped(&shape)),
        (Arithmetic::Mul, Some(by), _) => unary(graph, Function::times(by), &b.reshaped(&shape)),
        (Arithmetic::Div, _, Some(by)) => unary(graph, Function::over(by), &a.reshaped(&shape)),
        _ => {
            let result = Operand { shape: shape.clone(), shared: false };
            graph.operation(Binary { arithmetic: how, operands, result }, &[a, b], &shape)
        }
    }
}

/// `a` where the condition is not 0, and else `b`.
pub fn select(graph: &mut GraphBuilder, condition: &Value, a: &Value, b: &Value) -> Checked<Value> {
    let rank = a.shape.len().max(b.shape.len());
    let [a, b] = [a, b].map(|value| value.reshaped(&padded(&value.shape, rank)));
    match (a.number, b.number) {
        (_, Some(fill)) => binary(graph, Arithmetic::KeepWhere(fill), &a, condition),
        (Some(fill), _) => binary(graph, Arithmetic::KeepUnless(fill), &b, condition),
        (None, None) => {
            let a = binary(graph, Arithmetic::KeepWhere(0.0), &a, condition)?;
            let b = binary(graph, Arithmetic::KeepUnless(0.0), &b, condition)?;
            binary(graph, Arithmetic::Add, &a, &b)
        }
    }
}
