//! The layer types. Each file holds a type's keys, its shapes, and its forward and backward.
//! The keys of the types that contain other layers are here.

mod activation;
mod batch_norm;
mod conv2d;
mod dropout;
mod flatten;
mod global_avg_pool;
mod linear;
mod max_pool;
mod residual;
mod squeeze_excite;
mod weighted;
mod window;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::builder::LayerSpec;
use super::{Builder, Chain, Layer};
use crate::support::keys::{self, Checked, Problem, Within};
use activation::{ReluKeys, SigmoidKeys};
use global_avg_pool::GlobalAvgPoolKeys;
use linear::LinearKeys;
use residual::Residual;
use squeeze_excite::SqueezeExcite;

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

            fn build(&self, builder: &mut Builder) -> Checked<Box<dyn Layer>> {
                match &self.kind {
                    $(Kind::$variant(keys) => Ok(Box::new(keys.build(builder)?)),)*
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
    pub fn build(&self, builder: &mut Builder) -> Checked<Residual> {
        let scale = self.scale.unwrap_or(1.0) as f32;
        keys::require(scale.is_finite(), "scale", "be a finite number")?;
        let input = builder.shape.clone();
        let body = builder.chain(&self.body).within("body")?;
        let output = std::mem::replace(&mut builder.shape, input);
        let shortcut = builder.chain(&self.shortcut).within("shortcut")?;
        if builder.shape != output {
            let Builder { name, shape, .. } = builder;
            let message = format!(
                "the body of `{name}` gives {output:?} and its shortcut {shape:?}, which cannot be added"
            );
            return Err(Problem::at("type", message));
        }
        Ok(Residual { body, shortcut, scale })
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
    pub fn build(&self, builder: &mut Builder) -> Checked<SqueezeExcite> {
        let linear = |out| Kind::Linear(LinearKeys { out, bias: true, weight_norm: false });
        let parts = [
            ("pool", Kind::GlobalAvgPool(GlobalAvgPoolKeys {})),
            ("fc1", linear(keys::count("hidden", self.hidden)?)),
            ("relu", Kind::Relu(ReluKeys {})),
            ("fc2", linear(builder.shape[0])),
            ("sigmoid", Kind::Sigmoid(SigmoidKeys {})),
        ];
        let shape = builder.shape.clone();
        let links = parts.into_iter().map(|(part, kind)| {
            builder.link(format!("{}.{part}", builder.name), &LayerKeys { name: None, kind })
        });
        let gate = Chain(links.collect::<Checked<_>>()?);
        builder.shape = shape;
        Ok(SqueezeExcite { gate })
    }
}
