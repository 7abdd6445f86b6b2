//! ReLU, SiLU and the sigmoid.

use replicheck_kernels::Map;
use replicheck_kernels::collective::Batch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::model::{Backward, Builder, Layer, Pass};
use crate::support::keys::Checked;

#[derive(Clone, Copy)]
pub struct Activation {
    forward: Map,
    backward: Map,
}

pub const RELU: Activation = Activation { forward: Map::Relu, backward: Map::ReluBackward };
pub const SILU: Activation = Activation { forward: Map::Silu, backward: Map::SiluBackward };
pub const SIGMOID: Activation =
    Activation { forward: Map::Sigmoid, backward: Map::SigmoidBackward };

macro_rules! without_keys {
    ($(#[$doc:meta] $keys:ident => $activation:ident,)*) => {$(
        #[$doc]
        #[derive(Clone, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $keys {}

        impl $keys {
            pub fn build(&self, _: &mut Builder) -> Checked<Activation> {
                Ok($activation)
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

impl Layer for Activation {
    fn forward(&self, _: &mut Pass, x: Batch, _: bool) -> Result<(Batch, Backward)> {
        let Self { forward, backward } = *self;
        let y = x.map(forward)?;
        let saved = if backward == Map::SiluBackward { x } else { y.clone() };
        Ok((y, Box::new(move |_, dy| Ok(Some(dy.zip(backward, &saved)?)))))
    }

    fn is_relu(&self) -> bool {
        self.forward == Map::Relu
    }
}
