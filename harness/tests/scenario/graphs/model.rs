//! Writes a graph file with its weights and data.

use std::collections::BTreeMap;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use crate::support::Folder;

/// The shape of `$x`, and of the value that goes from block to block. `$ids` has 4 indices below 5.
pub const SHAPE: &[usize] = &[4, 6];

pub const FILES: &str = "[model]\ngraph = 'model.json'\nweights = 'weights.safetensors'\n[data]\nfile = 'data.safetensors'\n";

/// Takes the text of an operand, and gives that of its result.
pub type Block = fn(&mut Graph, &str) -> String;

type Tensors = BTreeMap<String, (Dtype, Vec<usize>, Vec<f32>)>;

#[derive(Default)]
pub struct Graph {
    pub training: bool,
    module: String,
    nodes: Vec<Value>,
    updates: BTreeMap<String, String>,
    tensors: Vec<Value>,
    weights: Tensors,
    constants: Tensors,
}

/// Numbers between −1 and 1 with no pattern that matters.
pub fn noise(seed: usize, shape: &[usize]) -> Vec<f32> {
    let value = |place: usize| ((place + 31 * seed).pow(2) * 7919 % 2003) as f32 / 1001.5 - 1.0;
    (1..=shape.iter().product()).map(value).collect()
}

impl Graph {
    /// An operand that reads as a number is one.
    pub fn with(&mut self, op: &str, operands: &[&str], with: Value, shape: &[usize]) -> String {
        let operand = |text: &&str| serde_json::from_str(text).unwrap_or_else(|_| json!(text));
        let operands: Vec<Value> = operands.iter().map(operand).collect();
        self.nodes.push(
            json!({"op": op, "in": operands, "with": with, "shape": shape, "module": self.module}),
        );
        format!("%{}", self.nodes.len() - 1)
    }

    pub fn op(&mut self, op: &str, operands: &[&str], shape: &[usize]) -> String {
        self.with(op, operands, json!({}), shape)
    }

    /// A node of the usual shape.
    pub fn same(&mut self, op: &str, operands: &[&str]) -> String {
        self.op(op, operands, SHAPE)
    }

    /// Gives the tensor's name.
    pub fn tensor(
        &mut self,
        name: &str,
        role: &str,
        dtype: Dtype,
        shape: &[usize],
        values: Vec<f32>,
    ) -> String {
        let (name, dtype_name) =
            (format!("{}.{name}", self.module), dtype.to_string().to_lowercase());
        self.tensors.push(json!({"name": name, "role": role, "shape": shape, "type": dtype_name}));
        self.weights.insert(name.clone(), (dtype, shape.into(), values));
        name
    }

    pub fn parameter(&mut self, name: &str, shape: &[usize]) -> String {
        let values = noise(self.tensors.len(), shape).iter().map(|value| 0.6 * value).collect();
        format!("@{}", self.tensor(name, "parameter", Dtype::F32, shape, values))
    }

    /// Gives the latest tensor another name too.
    pub fn alias(&mut self, name: &str) {
        self.tensors.last_mut().unwrap()["aliases"] = json!([format!("{}.{name}", self.module)]);
    }

    pub fn constant(&mut self, name: &str, shape: &[usize], values: &[f32]) -> String {
        self.constants.insert(name.into(), (Dtype::F32, shape.into(), values.into()));
        format!("#{name}")
    }

    pub fn update(&mut self, buffer: &str, value: &str) {
        self.updates.extend(self.training.then(|| (buffer.into(), value.into())));
    }

    /// A linear layer, the blocks, and a mean of the loss over the tokens that are not 0.
    fn build(blocks: &[(&str, Block)], training: bool) -> (Self, Value) {
        let mut g = Self { training, module: "first".into(), ..Self::default() };
        g.constant("unused", &[], &[0.0]);
        let weight = g.parameter("weight", &[6, 6]);
        let mut x = g.same("linear", &["$x", &weight]);
        for (index, (name, block)) in blocks.iter().enumerate() {
            g.module = format!("{name}{index}");
            x = block(&mut g, &x);
        }
        g.module = String::new();
        let losses = g.op("cross_entropy", &[&x, "$ids"], &[4]);
        let counts = g.op("less", &["0", "$ids"], &[4]);
        let losses = g.op("mul", &[&losses, &counts], &[4]);
        let [total, count] = [losses, counts].map(|terms| {
            let of_sample = g.with("sum", &[&terms], json!({"axes": [0]}), &[1]);
            g.op("batch_sum", &[&of_sample], &[1])
        });
        let loss = g.op("div", &[&total, &count], &[1]);
        let mode = json!({"nodes": g.nodes, "output": x, "loss": loss, "updates": g.updates});
        (g, mode)
    }
}

pub fn save(folder: &Folder, name: &str, tensors: &Tensors) {
    let encode = |(dtype, _, values): &(Dtype, Vec<usize>, Vec<f32>)| -> Vec<u8> {
        match dtype {
            Dtype::I64 => values.iter().flat_map(|&value| (value as i64).to_le_bytes()).collect(),
            _ => values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        }
    };
    let bytes: Vec<_> = tensors.values().map(encode).collect();
    let views = tensors.iter().zip(&bytes).map(|((name, (dtype, shape, _)), bytes)| {
        (name, TensorView::new(*dtype, shape.clone(), bytes).unwrap())
    });
    folder.write(name, safetensors::serialize(views, None).unwrap());
}

pub fn data(samples: usize) -> Tensors {
    let id =
        |place: usize| if place.is_multiple_of(4) { 1 + place % 3 } else { place * place % 7 % 5 };
    let ids = (0..4 * samples).map(|place| id(place) as f32).collect();
    let x = (Dtype::F32, vec![samples, 4, 6], noise(99, &[samples, 24]));
    [("x".into(), x), ("ids".into(), (Dtype::I64, vec![samples, 4], ids))].into()
}

/// Writes the files that [`FILES`] names, and gives the weights.
pub fn write(folder: &Folder, blocks: &[(&str, Block)], samples: usize) -> Tensors {
    let [(graph, train), (_, eval)] = [true, false].map(|training| Graph::build(blocks, training));
    let file = json!({
        "format": 1,
        "inputs": [{"name": "x", "shape": SHAPE, "type": "f32"}, {"name": "ids", "shape": [4], "type": "i64"}],
        "tensors": graph.tensors,
        "constants": "constants.safetensors",
        "train": train,
        "eval": eval,
    });
    folder.write("model.json", file.to_string());
    save(folder, "weights.safetensors", &graph.weights);
    save(folder, "constants.safetensors", &graph.constants);
    save(folder, "data.safetensors", &data(samples));
    graph.weights
}

/// A folder with these blocks, 16 samples and the scenario `a.toml`.
pub fn scenario(blocks: &[(&str, Block)], sequence: &str, training: &str) -> Folder {
    let text = format!(
        "snapshot = false\nsequence = [{sequence}]\n{FILES}[training]\nloss = 'model'\n{training}"
    );
    let folder = Folder::with(&text);
    write(&folder, blocks, 16);
    folder
}
