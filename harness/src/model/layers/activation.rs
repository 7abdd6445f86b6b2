//! ReLU, SiLU and the sigmoid.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::builder::Builder;
use crate::model::builder::Value;
use crate::model::operations::{Function, unary};
use crate::support::keys::Checked;

macro_rules! without_keys {
    ($(#[$doc:meta] $keys:ident => $activation:ident,)*) => {$(
        #[$doc]
        #[derive(Clone, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $keys {}

        impl $keys {
            pub fn build(&self, builder: &mut Builder, x: &Value) -> Checked<Value> {
                unary(&mut builder.graph, Function::$activation, x)
            }
        }
    )*};
}

without_keys! {
    /// max(x, 0).
    ReluKeys => RELU,
    /// x · sigmoid(x).
    SiluKeys => SILU,
    /// 1 / (1 + exp(−x)).
    SigmoidKeys => SIGMOID,
}
