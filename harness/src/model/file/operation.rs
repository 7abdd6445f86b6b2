//! From a node's `op` and `with` to the operation that it names.

use std::collections::BTreeMap;

use replicheck_kernels::Map;
use serde::de::DeserializeOwned;

use super::format::Node;
use crate::model::builder::{GraphBuilder, Value};
use crate::model::operations::{self as ops, Arithmetic, Function, need};
use crate::model::pass::Draw;
use crate::support::keys::{self, Checked, Problem};

/// The keys of `with` that have not been read yet.
struct With(BTreeMap<String, serde_json::Value>);

impl With {
    fn optional<T: DeserializeOwned>(&mut self, key: &str) -> Checked<Option<T>> {
        let value = self.0.remove(key).map(serde_json::from_value).transpose();
        value.map_err(|error| Problem::new(format!("`{key}` is wrong: {error}")))
    }

    fn get<T: DeserializeOwned>(&mut self, key: &str) -> Checked<T> {
        self.optional(key)?.ok_or_else(|| Problem::new(format!("it needs the key `{key}`")))
    }

    fn conv(&mut self) -> Checked<ops::ConvSettings> {
        let (stride, padding) = (self.get("stride")?, self.get("padding")?);
        Ok(ops::ConvSettings { stride, padding, groups: self.get("groups")? })
    }

    fn draw(&mut self) -> Checked<Draw> {
        match self.get::<String>("kind")?.as_str() {
            "dropout" => {
                self.get("p").and_then(|p| keys::fraction("p", p).map(|()| Draw::Dropout(p)))
            }
            "uniform" => Ok(Draw::Uniform),
            "normal" => Ok(Draw::Normal),
            other => Err(Problem::new(format!("`{other}` is no kind of random number"))),
        }
    }

    fn clamp(&mut self) -> Checked<Function> {
        let min = self.optional("min")?.unwrap_or(f32::NEG_INFINITY);
        let max = self.optional("max")?.unwrap_or(f32::INFINITY);
        need(min <= max, "a `min` that is not above its `max`").map(|()| Function::clamp(min, max))
    }
}

fn function(op: &str) -> Option<Function> {
    Some(match op {
        "relu" => Function::RELU,
        "sigmoid" => Function::SIGMOID,
        "silu" => Function::SILU,
        "gelu" => Function::GELU,
        "gelu_tanh" => Function::GELU_TANH,
        "tanh" => Function::TANH,
        "erf" => Function::ERF,
        "exp" => Function::EXP,
        "log" => Function::LOG,
        "log1p" => Function::LOG1P,
        "sqrt" => Function::SQRT,
        "abs" => Function::ABS,
        "sin" => Function::SIN,
        "cos" => Function::COS,
        "floor" => Function::FLOOR,
        _ => return None,
    })
}

fn arithmetic(op: &str) -> Option<Arithmetic> {
    Some(match op {
        "add" => Arithmetic::Add,
        "sub" => Arithmetic::Sub,
        "mul" => Arithmetic::Mul,
        "div" => Arithmetic::Div,
        "equal" => Arithmetic::Compare(Map::Equal),
        "less" => Arithmetic::Compare(Map::Less),
        "less_equal" => Arithmetic::Compare(Map::LessEqual),
        _ => return None,
    })
}

/// Adds any node but `batch_norm`.
pub fn add(graph: &mut GraphBuilder, node: &Node, operands: &[Value]) -> Checked<Value> {
    let (mut with, shape) = (With(node.with.clone()), node.shape.0.as_slice());
    let value = match (node.op.as_str(), operands) {
        (op, [x]) if let Some(function) = function(op) => ops::unary(graph, function, x),
        (op, [a, b]) if let Some(how) = arithmetic(op) => ops::binary(graph, how, a, b),
        ("reshape", [x]) => {
            let rule = format_args!("as many elements as {shape:?}, and has {:?}", x.shape);
            need(x.elements() == shape.iter().product::<usize>(), rule).map(|()| x.reshaped(shape))
        }
        ("permute", [x]) => ops::permute(graph, x, &with.get::<Vec<_>>("axes")?),
        ("expand", [x]) => ops::expand(graph, x, shape),
        ("slice", [x]) => {
            let axis: usize = with.get("axis")?;
            ops::slice(graph, x, axis, with.get("start")?, shape.get(axis).copied().unwrap_or(1))
        }
        ("concat", [_, ..]) => ops::concat(graph, operands, with.get("axis")?),
        ("take", [x, indices]) => ops::take(graph, x, indices, with.get("axis")?),
        ("where", [condition, a, b]) => ops::select(graph, condition, a, b),
        ("clamp", [x]) => ops::unary(graph, with.clamp()?, x),
        ("stop_gradient", [x]) => ops::stop_gradient(graph, x),
        ("sum", [x]) => ops::sum(graph, x, &with.get::<Vec<_>>("axes")?),
        ("max", [x]) => ops::max(graph, x),
        ("argmax", [x]) => ops::argmax(graph, x),
        ("softmax", [x]) => {
            ops::softmax(graph, x, with.optional("empty_rows_zero")?.unwrap_or(false))
        }
        ("normalize", [x]) => {
            let eps = with.get("eps")?;
            keys::not_negative("eps", eps).and_then(|()| ops::normalize(graph, x, eps as f32))
        }
        ("cross_entropy", [logits, labels]) => ops::cross_entropy(graph, logits, labels),
        ("linear", [_, _] | [_, _, _]) => ops::linear(graph, operands),
        ("conv", [_, _] | [_, _, _]) => ops::conv(graph, operands, with.conv()?),
        ("conv_transpose", [_, _]) => ops::conv_transpose(graph, operands, with.conv()?, shape),
        ("matmul", [a, b]) => ops::matmul(graph, a, b),
        ("max_pool", [x]) => ops::max_pool(
            graph,
            x,
            [with.get("kernel")?, with.get("stride")?, with.get("padding")?],
        ),
        ("weight_norm", [v, g]) => ops::weight_norm(graph, v, g),
        ("batch_sum", [x]) => graph.batch_sum(x),
        ("random", []) => graph.random(with.draw()?, shape),
        _ => {
            let operands = crate::support::text::count(operands.len(), "operand");
            Err(Problem::new(format!("no operation of this name takes {operands}")))
        }
    }?;
    match with.0.keys().next() {
        Some(key) => Err(Problem::new(format!("it takes no key `{key}`"))),
        None => Ok(value),
    }
}
