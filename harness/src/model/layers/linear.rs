//! The fully connected layer: a convolution of planes that hold one element.

use replicheck_kernels::{Conv, Window};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::weighted::Weighted;
use crate::model::Builder;
use crate::support::keys::{self, Checked};

/// A fully connected layer over `[features]`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LinearKeys {
    /// Output features.
    pub out: usize,
    /// Whether a bias is added.
    #[serde(default = "keys::yes")]
    pub bias: bool,
    /// Whether the weight is `weight_g` · `weight_v` / ‖`weight_v`‖.
    #[serde(default)]
    pub weight_norm: bool,
}

impl LinearKeys {
    pub fn build(&self, builder: &mut Builder) -> Checked<Weighted> {
        let [inputs] = builder.shape[..] else {
            return Err(
                builder.wrong_input("[features], as `flatten` or `global_avg_pool` gives them")
            );
        };
        keys::require(self.out > 0, "out", "be 1 or more")?;
        builder.shape = vec![self.out];
        let conv = Conv { samples: 0, inputs, outputs: self.out, groups: 1, window: Window::POINT };
        Weighted::declare(builder, conv, &[self.out, inputs], self.bias, self.weight_norm)
    }
}
