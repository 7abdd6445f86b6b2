//! Convolution over planes.

use replicheck_kernels::Window;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::builder::Builder;
use super::weighted::operands;
use super::window::fitted;
use crate::model::builder::Value;
use crate::model::operations::{ConvSettings, conv};
use crate::support::keys::{self, Checked, Pair};

/// A convolution of `[channels, height, width]`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Conv2dKeys {
    /// Output channels.
    out: usize,
    /// The window's size.
    kernel: Pair,
    /// The distance between the window's places. Default: 1.
    stride: Option<Pair>,
    /// Zeros added on each side. Default: 0.
    padding: Option<Pair>,
    /// Independent sets of channels.
    #[serde(default = "keys::one")]
    groups: usize,
    /// Whether a bias is added.
    #[serde(default = "keys::yes")]
    bias: bool,
    /// Whether the weight is `weight_g` · `weight_v` / ‖`weight_v`‖.
    #[serde(default)]
    weight_norm: bool,
}

impl Conv2dKeys {
    pub fn build(&self, builder: &mut Builder, x: &Value) -> Checked<Value> {
        let [inputs, height, width] = x.shape[..] else {
            return Err(builder.wrong_input(x, "[channels, height, width]"));
        };
        let Self { out: outputs, groups, .. } = *self;
        let divides = inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups);
        keys::require(outputs > 0, "out", "be 1 or more")?;
        keys::require(
            divides,
            "groups",
            format_args!(
                "divide both the {inputs} inputs of `{}` and its {outputs} outputs",
                builder.name()
            ),
        )?;
        let window = Window {
            input: [height, width],
            kernel: self.kernel.checked("kernel", 1)?,
            stride: self.stride.unwrap_or(Pair::Both(1)).checked("stride", 1)?,
            padding: self.padding.unwrap_or(Pair::Both(0)).checked("padding", 0)?,
        };
        let Window { kernel, stride, padding, .. } = fitted(builder, x, window)?;
        let shape = [outputs, inputs / groups, kernel[0], kernel[1]];
        let operands = operands(builder, x, &shape, self.bias, self.weight_norm)?;
        conv(&mut builder.graph, &operands, ConvSettings { stride, padding, groups })
    }
}
