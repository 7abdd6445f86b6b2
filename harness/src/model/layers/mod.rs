//! The layer types. Each file holds a type's keys, its shapes, and its forward and backward.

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

use super::{Builder, Layer};
use crate::support::keys::Checked;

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

        impl Kind {
            pub fn name(&self) -> &'static str {
                match self {
                    $(Kind::$variant(_) => $name,)*
                }
            }

            pub fn build(&self, builder: &mut Builder) -> Checked<Box<dyn Layer>> {
                match self {
                    $(Kind::$variant(keys) => Ok(Box::new(keys.build(builder)?)),)*
                }
            }
        }
    };
}

// After a type's name come the PyTorch classes whose names differ by more than case and underscores.
layer_types! {
    Linear(linear::LinearKeys) = "linear",
    Conv2d(conv2d::Conv2dKeys) = "conv2d",
    BatchNorm(batch_norm::BatchNormKeys) = "batch_norm" | "BatchNorm1d" | "BatchNorm2d",
    Relu(activation::ReluKeys) = "relu",
    Silu(activation::SiluKeys) = "silu",
    Sigmoid(activation::SigmoidKeys) = "sigmoid",
    Flatten(flatten::Flatten) = "flatten",
    MaxPool(max_pool::MaxPoolKeys) = "max_pool" | "MaxPool1d" | "MaxPool2d",
    GlobalAvgPool(global_avg_pool::GlobalAvgPoolKeys) = "global_avg_pool" | "AdaptiveAvgPool1d" | "AdaptiveAvgPool2d",
    Dropout(dropout::DropoutKeys) = "dropout",
    SqueezeExcite(squeeze_excite::SqueezeExciteKeys) = "squeeze_excite" | "SqueezeExcitation",
    Residual(residual::ResidualKeys) = "residual",
}
