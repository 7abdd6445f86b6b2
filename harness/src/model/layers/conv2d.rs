//! Convolution over planes.

use replicheck_kernels::{Conv, Window};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::weighted::Weighted;
use super::window::fitted;
use crate::model::Builder;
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
    pub fn build(&self, builder: &mut Builder) -> Checked<Weighted> {
        let [inputs, height, width] = builder.shape[..] else {
            return Err(builder.wrong_input("[channels, height, width]"));
        };
        let Self { out: outputs, groups, .. } = *self;
        let divides = inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups);
        keys::require(outputs > 0, "out", "be 1 or more")?;
        keys::require(
            divides,
            "groups",
            format_args!(
                "divide both the {inputs} inputs of `{}` and its {outputs} outputs",
                builder.name
            ),
        )?;
        let window = Window {
            input: [height, width],
            kernel: self.kernel.checked("kernel", 1)?,
            stride: self.stride.unwrap_or(Pair::Both(1)).checked("stride", 1)?,
            padding: self.padding.unwrap_or(Pair::Both(0)).checked("padding", 0)?,
        };
        let conv = Conv { samples: 0, inputs, outputs, groups, window: fitted(builder, window)? };
        builder.shape = [&[outputs][..], &window.output()].concat();
        Weighted::declare(
            builder,
            conv,
            &[outputs, inputs / groups, window.kernel[0], window.kernel[1]],
            self.bias,
            self.weight_norm,
        )
    }
}
