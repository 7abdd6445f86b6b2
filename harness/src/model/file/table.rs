//! The inputs, tensors and constants that a graph's operands name.

use std::collections::HashMap;

use super::format::{GraphFile, Role, Shape, Type};
use crate::model::builder::{GraphBuilder, Value};
use crate::model::tensor::{Declared, Slot, Start, as_floats};
use crate::state::{DType, Tensors};
use crate::support::keys::{Checked, Problem};

pub struct Table<'a> {
    pub tensors: Vec<Declared>,
    /// By name or alias.
    slots: HashMap<&'a str, Slot>,
    inputs: HashMap<&'a str, (usize, &'a [usize])>,
    constants: &'a Tensors,
}

impl<'a> Table<'a> {
    pub fn new(file: &'a GraphFile, constants: &'a Tensors) -> Checked<Self> {
        let mut table =
            Self { tensors: Vec::new(), slots: HashMap::new(), inputs: HashMap::new(), constants };
        if file.inputs.is_empty() {
            return Err(Problem::new("`inputs` is empty"));
        }
        for (index, input) in file.inputs.iter().enumerate() {
            if table.inputs.insert(&input.name, (index, &input.shape.0)).is_some() {
                return Err(Problem::new(format!("two inputs are named `{}`", input.name)));
            }
        }
        for (slot, tensor) in file.tensors.iter().enumerate() {
            for name in [&tensor.name].into_iter().chain(&tensor.aliases) {
                if name.is_empty() || table.slots.insert(name, slot).is_some() {
                    return Err(Problem::new(format!(
                        "the tensor name `{name}` is empty, or is used twice"
                    )));
                }
            }
            // The scenario's `weights` replace this start.
            let (name, shape, start) = (tensor.name.clone(), &tensor.shape.0, Start::Constant(0.0));
            let declared = match (tensor.role, tensor.dtype) {
                (Role::Buffer, dtype) => Declared::buffer(name, shape, dtype.dtype(), start)?,
                (_, Type::F32) => Declared::parameter(name, shape, start)?,
                _ => {
                    return Err(Problem::new(format!(
                        "the parameter `{name}` must have the type f32"
                    )));
                }
            };
            let (aliases, requires_grad) = (tensor.aliases.clone(), tensor.role == Role::Parameter);
            table.tensors.push(Declared { aliases, requires_grad, ..declared });
        }
        for (name, array) in constants {
            let wrong = |reason: &dyn std::fmt::Display| {
                Problem::new(format!("in the constant `{name}`, {reason}"))
            };
            Shape::try_from(array.shape().to_vec()).map_err(|problem| wrong(&problem))?;
            if array.dtype() == DType::Text {
                return Err(wrong(&"there is text"));
            }
            as_floats(array).map_err(|error| wrong(&error))?;
        }
        Ok(table)
    }

    pub fn slot(&self, name: &str) -> Checked<Slot> {
        self.slots
            .get(name)
            .copied()
            .ok_or_else(|| Problem::new(format!("there is no tensor `{name}`")))
    }

    pub fn input(&self, graph: &mut GraphBuilder, name: &str) -> Checked<Value> {
        let missing = || Problem::new(format!("there is no input `{name}`"));
        let &(index, shape) = self.inputs.get(name).ok_or_else(missing)?;
        graph.input(index, shape)
    }

    pub fn constant(&self, graph: &mut GraphBuilder, name: &str) -> Checked<Value> {
        let missing = || Problem::new(format!("there is no constant `{name}`"));
        graph.constant(self.constants.get(name).ok_or_else(missing)?)
    }
}
