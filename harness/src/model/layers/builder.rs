//! From the keys of `[model]` to a [`Model`]: names, shapes, tensors and nodes.

use std::collections::{HashMap, HashSet};

use crate::model::builder::{GraphBuilder, Value};
use crate::model::graph::Graph;
use crate::model::outline::Outline;
use crate::model::tensor::{Declared, Slot, Start, elements};
use crate::model::whole::{Input, Model, Source};
use crate::state::DType;
use crate::support::keys::{self, Checked, Problem, Within};

const MAX_LAYERS: usize = 10_000;
const MAX_DEPTH: usize = 32;

/// A layer as a scenario describes it.
pub trait LayerSpec {
    fn given_name(&self) -> Option<String>;
    fn type_name(&self) -> &'static str;
    fn to_json(&self) -> serde_json::Value;
    /// Declares its tensors, adds its nodes and gives its output.
    fn build(&self, builder: &mut Builder, x: &Value) -> Checked<Value>;
}

/// Builds the graph of one mode.
#[derive(Default)]
pub struct Builder {
    pub graph: GraphBuilder,
    pub training: bool,
    tensors: Vec<Declared>,
    outline: Vec<Outline>,
    names: HashSet<String>,
    counts: HashMap<&'static str, usize>,
    depth: usize,
}

pub fn model(input: &[usize], layers: &[impl LayerSpec]) -> Checked<Model> {
    let forms =
        "be one sample's shape: [features], [channels, length] or [channels, height, width]";
    keys::require((1..=3).contains(&input.len()) && !input.contains(&0), "input", forms)?;
    keys::require(!layers.is_empty(), "layers", "hold at least one layer")?;
    elements("a sample", input).within("input")?;
    let [mut first, mut second] =
        [true, false].map(|training| Builder { training, ..Builder::default() });
    let (training, output) = first.whole(input, layers)?;
    let (evaluation, _) = second.whole(input, layers)?;
    Ok(Model {
        inputs: vec![Input { name: "x".into(), shape: input.to_vec(), dtype: DType::F32 }],
        output,
        tensors: first.tensors,
        training,
        evaluation,
        source: Source::Layers(first.outline),
    })
}

impl Builder {
    /// The graph, and the shape of its output.
    fn whole(
        &mut self,
        input: &[usize],
        layers: &[impl LayerSpec],
    ) -> Checked<(Graph, Vec<usize>)> {
        let x = self.graph.input(0, input)?;
        let y = self.chain(layers, &x).within("layers")?;
        Ok((std::mem::take(&mut self.graph).finish(&y, None, Vec::new(), false)?, y.shape))
    }

    /// The name of the layer being built.
    pub fn name(&self) -> &str {
        &self.graph.name
    }

    pub fn chain(&mut self, layers: &[impl LayerSpec], x: &Value) -> Checked<Value> {
        if self.depth > MAX_DEPTH {
            return Err(Problem::new(format!("layers may be nested {MAX_DEPTH} deep at most")));
        }
        self.depth += 1;
        let mut layers = layers.iter().enumerate();
        let y =
            layers.try_fold(x.clone(), |x, (index, keys)| self.named(keys, &x).within(index))?;
        self.depth -= 1;
        Ok(y)
    }

    fn named(&mut self, keys: &impl LayerSpec, x: &Value) -> Checked<Value> {
        let count = self.counts.entry(keys.type_name()).or_default();
        *count += 1;
        let name = keys.given_name().unwrap_or_else(|| format!("{}{count}", keys.type_name()));
        keys::require(!name.is_empty(), "name", "not be empty")?;
        self.layer(name, keys, x)
    }

    pub fn layer(&mut self, name: String, keys: &impl LayerSpec, x: &Value) -> Checked<Value> {
        if !self.names.insert(name.clone()) {
            return Err(Problem::at("name", format!("two layers are named `{name}`")));
        }
        if self.names.len() > MAX_LAYERS {
            return Err(Problem::new(format!("a model may have {MAX_LAYERS} layers at most")));
        }
        let input = x.shape.clone();
        self.outline.push(Outline { name: name.clone(), input, kind: keys.to_json() });
        let outer = std::mem::replace(&mut self.graph.name, name);
        let y = keys.build(self, x)?;
        self.graph.name = outer;
        Ok(y)
    }

    /// Adds the parameter `LAYER.suffix`.
    pub fn parameter(&mut self, suffix: &str, shape: &[usize], start: Start) -> Checked<Slot> {
        self.tensors.push(Declared::parameter(format!("{}.{suffix}", self.name()), shape, start)?);
        Ok(self.tensors.len() - 1)
    }

    /// Adds the buffer `LAYER.suffix`, which starts with this value.
    pub fn buffer(
        &mut self,
        suffix: &str,
        shape: &[usize],
        dtype: DType,
        value: f32,
    ) -> Checked<Slot> {
        let name = format!("{}.{suffix}", self.name());
        self.tensors.push(Declared::buffer(name, shape, dtype, Start::Constant(value))?);
        Ok(self.tensors.len() - 1)
    }

    /// Says that the layer cannot take its input.
    pub fn wrong_input(&self, x: &Value, wanted: &str) -> Problem {
        let (name, shape) = (self.name(), &x.shape);
        Problem::new(format!("`{name}` takes {wanted}, and its input has the shape {shape:?}"))
    }
}
