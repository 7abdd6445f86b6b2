//! The keys of a graph file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::tensor::elements;
use crate::state::DType;
use crate::support::keys::{Checked, Problem};

pub const VERSION: u64 = 1;
pub const MAX_AXES: usize = 8;

#[derive(Deserialize)]
#[serde(expecting = "an object with the key `format`")]
pub struct Version {
    pub format: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GraphFile {
    format: u64,
    pub inputs: Vec<Input>,
    pub tensors: Vec<Tensor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub constants: Option<String>,
    pub train: Mode,
    pub eval: Mode,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub name: String,
    pub shape: Shape,
    #[serde(rename = "type")]
    pub dtype: Type,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tensor {
    pub name: String,
    pub role: Role,
    pub shape: Shape,
    #[serde(rename = "type")]
    pub dtype: Type,
    #[serde(default)]
    pub aliases: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Parameter,
    Frozen,
    Buffer,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    F32,
    I64,
    Bool,
}

impl Type {
    pub fn dtype(self) -> DType {
        match self {
            Self::F32 => DType::F32,
            Self::I64 => DType::I64,
            Self::Bool => DType::Bool,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mode {
    pub nodes: Vec<Node>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Operand>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loss: Option<Operand>,
    #[serde(default)]
    pub updates: BTreeMap<String, Operand>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Node {
    pub op: String,
    #[serde(default, rename = "in")]
    pub operands: Vec<Operand>,
    #[serde(default)]
    pub with: BTreeMap<String, Value>,
    pub shape: Shape,
    #[serde(default)]
    pub module: String,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected an operand: a number, or text such as \"%3\"")]
pub enum Operand {
    Number(f64),
    Text(String),
}

/// A shape within the limits.
#[derive(Serialize, Deserialize)]
#[serde(try_from = "Vec<usize>")]
pub struct Shape(pub Vec<usize>);

impl TryFrom<Vec<usize>> for Shape {
    type Error = Problem;

    fn try_from(sizes: Vec<usize>) -> Checked<Self> {
        if sizes.len() > MAX_AXES || sizes.contains(&0) {
            return Err(Problem::new(format!(
                "a shape has {MAX_AXES} axes at most, and none of size 0"
            )));
        }
        elements("a value", &sizes).map(|_| Self(sizes))
    }
}
