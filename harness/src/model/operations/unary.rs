//! Functions of each element.

use replicheck_kernels::collective::Batch;
use replicheck_kernels::{Map, Result};

use crate::model::builder::{GraphBuilder, Value};
use crate::model::operation::{Gradient, Operation};
use crate::support::keys::Checked;

/// A function, and how its gradient is computed.
#[derive(Clone, Copy)]
pub struct Function(Map, Slope);

#[derive(Clone, Copy)]
enum Slope {
    /// From the gradient and the input.
    OfInput(Map),
    /// From the gradient and the output.
    OfOutput(Map),
    /// The function is linear, so it is applied to the gradient too.
    Linear,
    None,
}

impl Function {
    pub const RELU: Self = Self(Map::Relu, Slope::OfOutput(Map::ReluBackward));
    pub const SIGMOID: Self = Self(Map::Sigmoid, Slope::OfOutput(Map::SigmoidBackward));
    pub const SILU: Self = Self(Map::Silu, Slope::OfInput(Map::SiluBackward));
    pub const GELU: Self = Self(Map::Gelu, Slope::OfInput(Map::GeluBackward));
    pub const GELU_TANH: Self = Self(Map::GeluTanh, Slope::OfInput(Map::GeluTanhBackward));
    pub const TANH: Self = Self(Map::Tanh, Slope::OfOutput(Map::TanhBackward));
    pub const ERF: Self = Self(Map::Erf, Slope::OfInput(Map::ErfBackward));
    pub const EXP: Self = Self(Map::Exp, Slope::OfOutput(Map::Multiply));
    pub const LOG: Self = Self(Map::Log, Slope::OfInput(Map::Divide));
    pub const LOG1P: Self = Self(Map::Log1p, Slope::OfInput(Map::Log1pBackward));
    pub const SQRT: Self = Self(Map::Sqrt, Slope::OfOutput(Map::SqrtBackward));
    pub const ABS: Self = Self(Map::Abs, Slope::OfInput(Map::AbsBackward));
    pub const SIN: Self = Self(Map::Sin, Slope::OfInput(Map::SinBackward));
    pub const COS: Self = Self(Map::Cos, Slope::OfInput(Map::CosBackward));
    pub const FLOOR: Self = Self(Map::Floor, Slope::None);

    pub fn clamp(min: f32, max: f32) -> Self {
        Self(Map::Clamp(min, max), Slope::OfOutput(Map::ClampBackward(min, max)))
    }

    pub fn times(factor: f32) -> Self {
        Self(Map::Scale(factor), Slope::Linear)
    }

    pub fn over(divisor: f32) -> Self {
        Self(Map::DivideBy(divisor), Slope::Linear)
    }
}

impl Operation for Function {
    fn run(&self, inputs: &[Batch]) -> Result<(Batch, Vec<Gradient>)> {
        let Self(function, slope) = *self;
        let y = inputs[0].map(function)?;
        let with = |map, kept: Batch| Gradient::of_each(move |dy| dy.zip(map, &kept));
        let gradient = match slope {
            Slope::OfInput(map) => with(map, inputs[0].clone()),
            Slope::OfOutput(map) => with(map, y.clone()),
            Slope::Linear => Gradient::of_each(move |dy| dy.map(function)),
            Slope::None => Gradient::None,
        };
        Ok((y, vec![gradient]))
    }

    fn is_differentiable(&self, _: usize) -> bool {
        !matches!(self.1, Slope::None)
    }

    fn is_relu(&self) -> bool {
        self.0 == Map::Relu
    }
}

pub fn unary(graph: &mut GraphBuilder, function: Function, x: &Value) -> Checked<Value> {
    graph.operation(function, &[x], &x.shape)
}

struct Identity {
    passes_gradient: bool,
}

impl Operation for Identity {
    fn run(&self, inputs: &[Batch]) -> Result<(Batch, Vec<Gradient>)> {
        let unchanged = self.passes_gradient.then(|| Gradient::of_each(|dy| Ok(dy.clone())));
        Ok((inputs[0].clone(), vec![unchanged.unwrap_or(Gradient::None)]))
    }

    fn is_differentiable(&self, _: usize) -> bool {
        self.passes_gradient
    }
}

/// The same value as a node of its own, whose readers' gradients are added up first.
pub fn identity(graph: &mut GraphBuilder, x: &Value) -> Checked<Value> {
    graph.operation(Identity { passes_gradient: true }, &[x], &x.shape)
}

pub fn stop_gradient(graph: &mut GraphBuilder, x: &Value) -> Checked<Value> {
    graph.operation(Identity { passes_gradient: false }, &[x], &x.shape)
}
