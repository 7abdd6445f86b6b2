//! Dropout, with masks that the sequence draws.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::builder::Builder;
use crate::model::builder::Value;
use crate::model::operations::{Arithmetic, binary};
use crate::model::pass::Draw;
use crate::support::keys::{self, Checked};

/// In training, sets elements to zero at random and scales the rest up.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DropoutKeys {
    /// The chance that an element is dropped.
    #[serde(default = "half")]
    pub p: f64,
}

fn half() -> f64 {
    0.5
}

impl DropoutKeys {
    pub fn build(&self, builder: &mut Builder, x: &Value) -> Checked<Value> {
        keys::fraction("p", self.p)?;
        if !builder.training {
            return Ok(x.clone());
        }
        let mask = builder.graph.random(Draw::Dropout(self.p), &x.shape)?;
        binary(&mut builder.graph, Arithmetic::Mul, x, &mask)
    }
}
