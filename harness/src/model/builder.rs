//! Adds nodes to a graph, and keeps track of their shapes.

use std::collections::HashMap;

use super::batch_norm::BatchNorm;
use super::graph::{Graph, Kind, Node, NodeId, Results, Step};
use super::operation::Operation;
use super::pass::Draw;
use super::tensor::{Slot, elements};
use crate::state::Array;
use crate::support::keys::Checked;

/// A node's value under some shape. A reshape changes only this, and adds no node.
#[derive(Clone)]
pub struct Value {
    pub node: NodeId,
    /// One sample's, if it is not shared.
    pub shape: Vec<usize>,
    pub kind: Kind,
    /// Its value, if it is one number that is known now.
    pub number: Option<f32>,
}

impl Value {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_shared(&self) -> bool {
        self.kind == Kind::Shared
    }

    /// `shape` has as many elements.
    pub fn reshaped(&self, shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), ..self.clone() }
    }
}

#[derive(Default)]
pub struct GraphBuilder {
    /// The name that new nodes get.
    pub name: String,
    nodes: Vec<Node>,
    draws: usize,
    /// The node of each tensor that has been read.
    tensors: HashMap<Slot, NodeId>,
    index_limits: Vec<(usize, usize)>,
}

impl GraphBuilder {
    fn add(&mut self, step: Step, inputs: &[Value], kind: Kind, shape: &[usize]) -> Checked<Value> {
        let width = elements(&format!("the output of `{}`", self.name), shape)?;
        let inputs = inputs.iter().map(|input| input.node).collect();
        self.nodes.push(Node { step, inputs, kind, width, name: self.name.clone() });
        Ok(Value { node: self.nodes.len() - 1, shape: shape.to_vec(), kind, number: None })
    }

    pub fn input(&mut self, index: usize, shape: &[usize]) -> Checked<Value> {
        self.add(Step::Input(index), &[], Kind::Sample, shape)
    }

    pub fn tensor(&mut self, slot: Slot, shape: &[usize]) -> Checked<Value> {
        if let Some(&node) = self.tensors.get(&slot) {
            return Ok(Value { node, shape: shape.to_vec(), kind: Kind::Shared, number: None });
        }
        let value = self.add(Step::Tensor(slot), &[], Kind::Shared, shape)?;
        self.tensors.insert(slot, value.node);
        Ok(value)
    }

    pub fn constant(&mut self, array: &Array) -> Checked<Value> {
        self.add(Step::Constant(array.clone()), &[], Kind::Shared, array.shape())
    }

    pub fn number(&mut self, number: f32) -> Checked<Value> {
        Ok(Value { number: Some(number), ..self.constant(&Array::from_f32(&[], &[number]))? })
    }

    pub fn random(&mut self, draw: Draw, shape: &[usize]) -> Checked<Value> {
        self.draws += 1;
        self.add(Step::Random { number: self.draws - 1, draw }, &[], Kind::Sample, shape)
    }

    /// The value with a row for each sample.
    pub fn for_each_sample(&mut self, x: &Value) -> Checked<Value> {
        if !x.is_shared() {
            return Ok(x.clone());
        }
        self.add(Step::Spread, std::slice::from_ref(x), Kind::Group, &x.shape)
    }

    pub fn batch_sum(&mut self, x: &Value) -> Checked<Value> {
        let x = self.for_each_sample(x)?;
        self.add(Step::BatchSum, std::slice::from_ref(&x), Kind::Group, &x.shape)
    }

    pub fn batch_norm(&mut self, layer: BatchNorm, x: &Value) -> Checked<Value> {
        let x = self.for_each_sample(x)?;
        self.add(Step::BatchNorm(layer), std::slice::from_ref(&x), Kind::Sample, &x.shape)
    }

    pub fn operation(
        &mut self,
        operation: impl Operation + 'static,
        inputs: &[&Value],
        shape: &[usize],
    ) -> Checked<Value> {
        let kind = inputs.iter().map(|input| input.kind).max().unwrap_or(Kind::Shared);
        let mut given = Vec::new();
        for (index, &input) in inputs.iter().enumerate() {
            let as_it_is = kind == Kind::Shared || operation.takes_shared(index);
            given.push(if as_it_is { input.clone() } else { self.for_each_sample(input)? });
        }
        self.add(Step::Operation(Box::new(operation)), &given, kind, shape)
    }

    /// Notes that these are indices into `size` rows, so that data can be checked before a run.
    pub fn limit_indices(&mut self, indices: &Value, size: usize) {
        if let Step::Input(input) = self.nodes[indices.node].step {
            self.index_limits.push((input, size));
        }
    }

    /// The graph. It has an `output`, a `loss` or both.
    pub fn finish(
        mut self,
        output: &Value,
        loss: Option<&Value>,
        updates: Vec<(Slot, NodeId)>,
        only_loss: bool,
    ) -> Checked<Graph> {
        let output = self.for_each_sample(output)?.node;
        let loss = loss.map(|loss| self.for_each_sample(loss)).transpose()?.map(|loss| loss.node);
        Ok(Graph::new(self.nodes, Results { output, loss, updates, only_loss }, self.index_limits))
    }
}
