//! The fully connected layer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::builder::Builder;
use super::weighted::operands;
use crate::model::builder::Value;
use crate::model::operations::linear;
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
    pub fn build(&self, builder: &mut Builder, x: &Value) -> Checked<Value> {
        let [inputs] = x.shape[..] else {
            let wanted = "[features], as `flatten` or `global_avg_pool` gives them";
            return Err(builder.wrong_input(x, wanted));
        };
        keys::require(self.out > 0, "out", "be 1 or more")?;
        let operands = operands(builder, x, &[self.out, inputs], self.bias, self.weight_norm)?;
        linear(&mut builder.graph, &operands)
    }
}
