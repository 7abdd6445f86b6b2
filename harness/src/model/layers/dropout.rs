//! Dropout, with masks that the sequence draws.

use replicheck_kernels::Map;
use replicheck_kernels::collective::Batch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::model::{Backward, Builder, Layer, Pass};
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

pub struct Dropout {
    /// How many dropout layers come before it.
    number: usize,
    p: f64,
}

impl DropoutKeys {
    pub fn build(&self, builder: &mut Builder) -> Checked<Dropout> {
        keys::fraction("p", self.p)?;
        builder.dropouts += 1;
        Ok(Dropout { number: builder.dropouts - 1, p: self.p })
    }
}

impl Layer for Dropout {
    fn forward(&self, pass: &mut Pass, x: Batch, _: bool) -> Result<(Batch, Backward)> {
        if !pass.mode.training {
            return Ok((x, Box::new(|_, dy| Ok(Some(dy)))));
        }
        let mask = pass.upload(x.width(), &(pass.mode.dropout)(self.number, self.p, x.width()))?;
        Ok((
            x.zip(Map::Multiply, &mask)?,
            Box::new(move |_, dy| Ok(Some(dy.zip(Map::Multiply, &mask)?))),
        ))
    }
}
