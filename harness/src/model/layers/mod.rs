//! The layers that a scenario can type. Each file holds a type's keys, and adds its nodes to a graph.
//! The types that contain other layers are here.

mod activation;
mod batch_norm;
mod builder;
mod conv2d;
mod dropout;
mod flatten;
mod global_avg_pool;
mod linear;
mod max_pool;
mod weighted;
mod window;

pub use builder::model;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::builder::Value;
use super::operations::{Arithmetic, Function, binary, identity, unary};
use crate::support::keys::{self, Checked, Problem, Within};
use activation::{ReluKeys, SigmoidKeys};
use builder::{Builder, LayerSpec};
use global_avg_pool::GlobalAvgPoolKeys;
use linear::LinearKeys;

/// A layer.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct LayerKeys {
    /// Its whole name, however it is nested. The default is its type and a count: `batch_norm1`.
    pub name: Option<String>,
    #[serde(rename = "type")]
    #[schemars(flatten)]
    pub kind: Kind,
}

macro_rules! layer_types {
    ($($variant:ident($keys:ty) = $name:literal $(| $class:literal)*,)*) => {
        #[derive(Clone, Serialize, Deserialize, JsonSchema)]
        #[schemars(tag = "type")]
        pub enum Kind {
            $(#[serde(rename = $name $(, alias = $class)*)] $variant($keys),)*
        }

        impl LayerSpec for LayerKeys {
            fn given_name(&self) -> Option<String> {
                self.name.clone()
            }

            fn to_json(&self) -> serde_json::Value {
                serde_json::json!(self.kind)
            }

            fn type_name(&self) -> &'static str {
                match self.kind {
                    $(Kind::$variant(_) => $name,)*
                }
            }

            fn build(&self, builder: &mut Builder, x: &Value) -> Checked<Value> {
                match &self.kind {
                    $(Kind::$variant(keys) => keys.build(builder, x),)*
                }
            }
        }
    };
}

// After a type's name come the PyTorch classes whose names differ by more than case and underscores.
layer_types! {
    Linear(LinearKeys) = "linear",
    Conv2d(conv2d::Conv2dKeys) = "conv2d",
    BatchNorm(batch_norm::BatchNormKeys) = "batch_norm" | "BatchNorm1d" | "BatchNorm2d",
    Relu(ReluKeys) = "relu",
    Silu(activation::SiluKeys) = "silu",
    Sigmoid(SigmoidKeys) = "sigmoid",
    Flatten(flatten::Flatten) = "flatten",
    MaxPool(max_pool::MaxPoolKeys) = "max_pool" | "MaxPool1d" | "MaxPool2d",
    GlobalAvgPool(GlobalAvgPoolKeys) = "global_avg_pool" | "AdaptiveAvgPool1d" | "AdaptiveAvgPool2d",
    Dropout(dropout::DropoutKeys) = "dropout",
    SqueezeExcite(SqueezeExciteKeys) = "squeeze_excite" | "SqueezeExcitation",
    Residual(ResidualKeys) = "residual",
}

/// shortcut(x) + scale · body(x).
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResidualKeys {
    /// The main path.
    body: Vec<LayerKeys>,
    /// The other path. Default: the input as it is.
    #[serde(default)]
    shortcut: Vec<LayerKeys>,
    /// What the body's output is multiplied by. Default: 1.
    scale: Option<f64>,
}

impl ResidualKeys {
    pub fn build(&self, builder: &mut Builder, x: &Value) -> Checked<Value> {
        let scale = self.scale.unwrap_or(1.0) as f32;
        keys::require(scale.is_finite(), "scale", "be a finite number")?;
        let x = identity(&mut builder.graph, x)?;
        let mut body = builder.chain(&self.body, &x).within("body")?;
        let shortcut = builder.chain(&self.shortcut, &x).within("shortcut")?;
        if body.shape != shortcut.shape {
            let (name, output, shape) = (builder.name(), &body.shape, &shortcut.shape);
            let message = format!(
                "the body of `{name}` gives {output:?} and its shortcut {shape:?}, which cannot be added"
            );
            return Err(Problem::at("type", message));
        }
        if scale != 1.0 {
            body = unary(&mut builder.graph, Function::times(scale), &body)?;
        }
        binary(&mut builder.graph, Arithmetic::Add, &shortcut, &body)
    }
}

/// x · sigmoid(fc2(relu(fc1(channel means)))), with the linear layers `NAME.fc1` and `NAME.fc2`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqueezeExciteKeys {
    /// The features between the two linear layers.
    hidden: usize,
}

impl SqueezeExciteKeys {
    pub fn build(&self, builder: &mut Builder, x: &Value) -> Checked<Value> {
        let linear = |out| Kind::Linear(LinearKeys { out, bias: true, weight_norm: false });
        let parts = [
            ("pool", Kind::GlobalAvgPool(GlobalAvgPoolKeys {})),
            ("fc1", linear(keys::count("hidden", self.hidden)?)),
            ("relu", Kind::Relu(ReluKeys {})),
            ("fc2", linear(x.shape[0])),
            ("sigmoid", Kind::Sigmoid(SigmoidKeys {})),
        ];
        let x = identity(&mut builder.graph, x)?;
        let gate = parts.into_iter().try_fold(x.clone(), |x, (part, kind)| {
            builder.layer(format!("{}.{part}", builder.name()), &LayerKeys { name: None, kind }, &x)
        })?;
        let gate = gate.reshaped(&[x.shape[0], 1, 1][..x.shape.len()]);
        binary(&mut builder.graph, Arithmetic::Mul, &x, &gate)
    }
}
