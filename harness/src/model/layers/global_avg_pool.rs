//! Each plane's mean.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::builder::Builder;
use crate::model::builder::Value;
use crate::model::operations::{Function, sum, unary};
use crate::support::keys::Checked;

/// Each channel's mean, which gives `[channels]`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GlobalAvgPoolKeys {}

impl GlobalAvgPoolKeys {
    pub fn build(&self, builder: &mut Builder, x: &Value) -> Checked<Value> {
        let (channels, size) = (x.shape[0], x.elements() / x.shape[0]);
        let sums = sum(&mut builder.graph, &x.reshaped(&[channels, size]), &[1])?;
        unary(&mut builder.graph, Function::over(size as f32), &sums.reshaped(&[channels]))
    }
}
