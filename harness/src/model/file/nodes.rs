//! Builds the graph of one mode from its nodes in the file.

use std::collections::{HashMap, HashSet};

use super::batch_norm::BatchNormKeys;
use super::format::{Mode, Node, Operand};
use super::operation;
use super::table::Table;
use crate::model::builder::{GraphBuilder, Value};
use crate::model::graph::{Graph, Kind, NodeId};
use crate::model::operations::need;
use crate::model::tensor::Slot;
use crate::support::keys::{Checked, Problem};

const MAX_NODES: usize = 200_000;

struct Reader<'a> {
    table: &'a Table<'a>,
    training: bool,
    graph: GraphBuilder,
    /// Those of the file's nodes so far.
    values: Vec<Value>,
    /// Inputs and constants, by their operand's text.
    named: HashMap<&'a str, Value>,
    /// The tensors that are read, and those that a `batch_norm` updates.
    read: HashSet<Slot>,
    statistics: HashSet<Slot>,
}

/// The graph, and the shape of its output.
pub fn graph<'a>(table: &'a Table, mode: &'a Mode, training: bool) -> Checked<(Graph, Vec<usize>)> {
    let reader = Reader {
        table,
        training,
        graph: GraphBuilder::default(),
        values: Vec::new(),
        named: HashMap::new(),
        read: HashSet::new(),
        statistics: HashSet::new(),
    };
    let key = if training { "train" } else { "eval" };
    reader.whole(mode).map_err(|problem| Problem::new(format!("in `{key}`, {problem}")))
}

impl<'a> Reader<'a> {
    fn whole(mut self, mode: &'a Mode) -> Checked<(Graph, Vec<usize>)> {
        if mode.nodes.len() > MAX_NODES {
            return Err(Problem::new(format!("there may be {MAX_NODES} nodes at most")));
        }
        for (index, (node, name)) in mode.nodes.iter().zip(names(&mode.nodes)).enumerate() {
            self.graph.name = name;
            let value = self.node(node).map_err(|problem| {
                let module = if node.module.is_empty() { "the root module" } else { &node.module };
                Problem::new(format!(
                    "node {index} (`{}` of {module}) is wrong: {problem}",
                    node.op
                ))
            })?;
            self.values.push(value);
        }
        let output = mode.output.as_ref().map(|output| self.operand(output)).transpose()?;
        let loss = mode.loss.as_ref().map(|loss| self.operand(loss)).transpose()?;
        if loss.as_ref().is_some_and(|loss| loss.elements() != 1) {
            return Err(Problem::new("`loss` must have one element"));
        }
        let updates = mode.updates.iter().map(|(name, value)| {
            let wrong =
                |problem| Problem::new(format!("the update of `{name}` is wrong: {problem}"));
            self.update(name, value).map_err(wrong)
        });
        let updates = updates.collect::<Checked<Vec<_>>>()?;
        let touched = self.read.iter().chain(updates.iter().map(|(slot, _)| slot));
        if let Some(&slot) = touched.filter(|slot| self.statistics.contains(slot)).min() {
            let name = &self.table.tensors[slot].name;
            return Err(Problem::new(format!(
                "a `batch_norm` updates `{name}`, so nothing else may use it"
            )));
        }
        let first = output.as_ref().or(loss.as_ref());
        let first = first.ok_or_else(|| Problem::new("there is no `output` and no `loss`"))?;
        let graph = self.graph.finish(first, loss.as_ref(), updates, output.is_none())?;
        Ok((graph, first.shape.clone()))
    }

    fn node(&mut self, node: &'a Node) -> Checked<Value> {
        let operands = node.operands.iter().map(|operand| self.operand(operand));
        let operands = operands.collect::<Checked<Vec<_>>>()?;
        let value = match (node.op.as_str(), &operands[..]) {
            ("batch_norm", [x]) => self.batch_norm(node, x)?,
            _ => operation::add(&mut self.graph, node, &operands)?,
        };
        if value.shape != node.shape.0 {
            let (found, said) = (&value.shape, &node.shape.0);
            return Err(Problem::new(format!(
                "it gives the shape {found:?}, and its `shape` is {said:?}"
            )));
        }
        Ok(value)
    }

    fn batch_norm(&mut self, node: &Node, x: &Value) -> Checked<Value> {
        let with = serde_json::Value::Object(node.with.clone().into_iter().collect());
        let keys: BatchNormKeys = serde_json::from_value(with).map_err(Problem::new)?;
        let layer = keys.layer(self.table, x, self.training)?;
        self.read.extend(layer.weight.into_iter().chain(layer.bias));
        if let Some(running) = layer.running {
            let used = if layer.fixed { &mut self.read } else { &mut self.statistics };
            used.extend([running.mean, running.variance].into_iter().chain(running.counter));
        }
        self.graph.batch_norm(layer, x)
    }

    fn update(&mut self, name: &str, value: &'a Operand) -> Checked<(Slot, NodeId)> {
        let (slot, value) = (self.table.slot(name)?, self.operand(value)?);
        let tensor = &self.table.tensors[slot];
        need(self.training, "to be in `train`")?;
        need(!tensor.is_parameter(), "a buffer")?;
        need(tensor.shape == value.shape, format_args!("a value of the shape {:?}", tensor.shape))?;
        need(value.kind != Kind::Sample, "a value that does not depend on one sample")?;
        Ok((slot, value.node))
    }

    fn operand(&mut self, operand: &'a Operand) -> Checked<Value> {
        let text = match operand {
            Operand::Number(number) => return self.graph.number(*number as f32),
            Operand::Text(text) => text.as_str(),
        };
        if let Some(value) = self.named.get(text) {
            return Ok(value.clone());
        }
        let value = match text.split_at_checked(1) {
            Some(("%", index)) => {
                let value = index.parse().ok().and_then(|index: usize| self.values.get(index));
                return value
                    .cloned()
                    .ok_or_else(|| Problem::new(format!("`{text}` is no earlier node")));
            }
            Some(("@", name)) => {
                let slot = self.table.slot(name)?;
                self.read.insert(slot);
                self.graph.tensor(slot, &self.table.tensors[slot].shape)
            }
            Some(("$", name)) => self.table.input(&mut self.graph, name),
            Some(("#", name)) => self.table.constant(&mut self.graph, name),
            _ if text == "inf" => self.graph.number(f32::INFINITY),
            _ if text == "-inf" => self.graph.number(f32::NEG_INFINITY),
            _ if text == "nan" => self.graph.number(f32::NAN),
            _ => Err(Problem::new(format!("`{text}` is no operand"))),
        }?;
        self.named.insert(text, value.clone());
        Ok(value)
    }
}

/// What reports call each node: its module, and which operation of it if the module has several.
fn names(nodes: &[Node]) -> Vec<String> {
    let mut in_module: HashMap<&str, usize> = HashMap::new();
    for node in nodes.iter().filter(|node| node.op != "reshape") {
        *in_module.entry(&node.module).or_default() += 1;
    }
    let mut seen: HashMap<(&str, &str), usize> = HashMap::new();
    let mut names = Vec::new();
    for Node { module, op, .. } in nodes {
        let count = seen.entry((module, op)).and_modify(|count| *count += 1).or_insert(1);
        let is_whole = op == "batch_norm" || in_module.get(module.as_str()) == Some(&1);
        let module = if module.is_empty() { "forward" } else { module };
        names.push(match *count {
            _ if is_whole => module.to_owned(),
            1 => format!("{module} ({op})"),
            count => format!("{module} ({op} {count})"),
        });
    }
    names
}
