//! A change of shape, which moves no element.

use replicheck_kernels::collective::Batch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::model::{Backward, Builder, Layer, Pass};
use crate::support::keys::Checked;

/// Makes each sample one row of features.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Flatten {}

impl Flatten {
    pub fn build(&self, builder: &mut Builder) -> Checked<Self> {
        builder.shape = vec![builder.shape.iter().product()];
        Ok(Self {})
    }
}

impl Layer for Flatten {
    fn forward(&self, _: &mut Pass, x: Batch, _: bool) -> Result<(Batch, Backward)> {
        Ok((x, Box::new(|_, dy| Ok(Some(dy)))))
    }
}
