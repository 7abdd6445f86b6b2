//! A change of shape, which moves no element.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::builder::Builder;
use crate::model::builder::Value;
use crate::support::keys::Checked;

/// Makes each sample one row of features.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Flatten {}

impl Flatten {
    pub fn build(&self, _: &mut Builder, x: &Value) -> Checked<Value> {
        Ok(x.reshaped(&[x.elements()]))
    }
}
