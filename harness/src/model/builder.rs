//! From the keys of `[model]` to a [`Model`]: names, shapes and tensors.

use std::collections::{HashMap, HashSet};

use super::chain::{Chain, Link};
use super::{BatchNormInfo, Declared, Layer, Model, Outline, Slot, Start};
use crate::support::keys::{self, Checked, MAX_ELEMENTS, Problem, Within};

const MAX_LAYERS: usize = 10_000;
const MAX_DEPTH: usize = 32;

/// A layer as a scenario describes it.
pub trait LayerSpec {
    fn given_name(&self) -> Option<String>;
    fn type_name(&self) -> &'static str;
    fn to_json(&self) -> serde_json::Value;
    fn build(&self, builder: &mut Builder) -> Checked<Box<dyn Layer>>;
}

/// Builds a model. A layer reads `shape`, declares its tensors and leaves its output's shape.
#[derive(Default)]
pub struct Builder {
    /// The shape of one sample where the next layer begins.
    pub shape: Vec<usize>,
    /// The name of the layer being built.
    pub name: String,
    pub batch_norms: Vec<BatchNormInfo>,
    pub dropouts: usize,
    pub multiply_adds: f64,
    pub tensors: Vec<Declared>,
    outline: Vec<Outline>,
    names: HashSet<String>,
    counts: HashMap<&'static str, usize>,
    depth: usize,
    activations: usize,
    widest: usize,
}

impl Builder {
    pub fn model(input: &[usize], layers: &[impl LayerSpec]) -> Checked<Model> {
        let forms =
            "be one sample's shape: [features], [channels, length] or [channels, height, width]";
        keys::require((1..=3).contains(&input.len()) && !input.contains(&0), "input", forms)?;
        keys::require(!layers.is_empty(), "layers", "hold at least one layer")?;
        let mut builder = Self {
            shape: input.to_vec(),
            widest: elements("a sample", input).within("input")?,
            ..Self::default()
        };
        let layers = builder.chain(layers).within("layers")?;
        let Self {
            shape: output,
            tensors,
            outline,
            batch_norms,
            dropouts,
            activations,
            widest,
            multiply_adds,
            ..
        } = builder;
        Ok(Model {
            input: input.to_vec(),
            output,
            layers,
            outline,
            tensors,
            batch_norms,
            dropouts,
            activations,
            widest,
            multiply_adds,
        })
    }

    pub fn chain(&mut self, layers: &[impl LayerSpec]) -> Checked<Chain> {
        if self.depth > MAX_DEPTH {
            return Err(Problem::new(format!("layers may be nested {MAX_DEPTH} deep at most")));
        }
        self.depth += 1;
        let links = layers
            .iter()
            .enumerate()
            .map(|(index, keys)| self.named(keys).within(index))
            .collect::<Checked<_>>()?;
        self.depth -= 1;
        Ok(Chain(links))
    }

    fn named(&mut self, keys: &impl LayerSpec) -> Checked<Link> {
        let count = self.counts.entry(keys.type_name()).or_default();
        *count += 1;
        let name = keys.given_name().unwrap_or_else(|| format!("{}{count}", keys.type_name()));
        keys::require(!name.is_empty(), "name", "not be empty")?;
        self.link(name, keys)
    }

    pub fn link(&mut self, name: String, keys: &impl LayerSpec) -> Checked<Link> {
        if !self.names.insert(name.clone()) {
            return Err(Problem::at("name", format!("two layers are named `{name}`")));
        }
        if self.names.len() > MAX_LAYERS {
            return Err(Problem::new(format!("a model may have {MAX_LAYERS} layers at most")));
        }
        self.outline.push(Outline {
            name: name.clone(),
            input: self.shape.clone(),
            kind: keys.to_json(),
        });
        let first = self.tensors.len();
        let outer = std::mem::replace(&mut self.name, name);
        let layer = keys.build(self)?;
        let width = elements(&format!("the output of `{}`", self.name), &self.shape)?;
        self.activations += width;
        self.widest = self.widest.max(width);
        Ok(Link {
            name: std::mem::replace(&mut self.name, outer),
            layer,
            slots: first..self.tensors.len(),
        })
    }

    /// Adds the tensor `LAYER.suffix`.
    pub fn declare(&mut self, suffix: &str, shape: &[usize], start: Start) -> Checked<Slot> {
        let name = format!("{}.{suffix}", self.name);
        elements(&format!("`{name}`"), shape)?;
        let [model_key, ema_key, grad_key] =
            ["model", "ema", "grad"].map(|component| format!("{component}.{name}").into());
        self.tensors.push(Declared {
            name,
            model_key,
            ema_key,
            grad_key,
            shape: shape.to_vec(),
            fixed: false,
            start,
        });
        Ok(self.tensors.len() - 1)
    }

    /// The input as channels, and elements in a plane.
    pub fn planes(&self) -> (usize, usize) {
        (self.shape[0], self.shape[1..].iter().product())
    }

    /// Says that the layer cannot take its input.
    pub fn wrong_input(&self, wanted: &str) -> Problem {
        Problem::new(format!(
            "`{}` takes {wanted}, and its input has the shape {:?}",
            self.name, self.shape
        ))
    }
}

fn elements(what: &str, shape: &[usize]) -> Checked<usize> {
    let product = shape.iter().try_fold(1_usize, |product, &size| product.checked_mul(size));
    let too_large = || {
        Problem::new(format!(
            "{what} would have the shape {shape:?}, past the limit of {MAX_ELEMENTS} elements"
        ))
    };
    product.filter(|&elements| elements <= MAX_ELEMENTS).ok_or_else(too_large)
}
