//! Two paths from one input, added.

use replicheck_kernels::Map;
use replicheck_kernels::collective::Batch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::LayerKeys;
use crate::Result;
use crate::model::{Backward, Builder, Chain, Layer, Pass};
use crate::support::keys::{self, Checked, Problem, Within};

/// shortcut(x) + scale · body(x).
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResidualKeys {
    /// The main path.
    body: Vec<LayerKeys>,
    /// The other path. Default: the input as it is.
    #[serde(default)]
    shortcut: Vec<LayerKeys>,
    /// What the body's output is multiplied by. Default: 1.
    scale: Option<f64>,
}

pub struct Residual {
    body: Chain,
    shortcut: Chain,
    scale: f32,
}

impl ResidualKeys {
    pub fn build(&self, builder: &mut Builder) -> Checked<Residual> {
        let scale = self.scale.unwrap_or(1.0) as f32;
        keys::require(scale.is_finite(), "scale", "be a finite number")?;
        let input = builder.shape.clone();
        let body = builder.chain(&self.body).within("body")?;
        let output = std::mem::replace(&mut builder.shape, input);
        let shortcut = builder.chain(&self.shortcut).within("shortcut")?;
        if builder.shape != output {
            let Builder { name, shape, .. } = builder;
            let message = format!(
                "the body of `{name}` gives {output:?} and its shortcut {shape:?}, which cannot be added"
            );
            return Err(Problem::at("type", message));
        }
        Ok(Residual { body, shortcut, scale })
    }
}

impl Layer for Residual {
    fn forward(&self, pass: &mut Pass, x: Batch, tracked: bool) -> Result<(Batch, Backward)> {
        let scale = self.scale;
        let (body, body_backward) = self.body.forward(pass, x.clone(), tracked)?;
        let (shortcut, shortcut_backward) = self.shortcut.forward(pass, x, tracked)?;
        let backward = move |pass: &mut Pass, dy: Batch| {
            let through_shortcut = shortcut_backward(pass, dy.clone())?;
            let through_body =
                body_backward(pass, if scale == 1.0 { dy } else { dy.map(Map::Scale(scale))? })?;
            Ok(through_shortcut.zip(through_body).map(|(a, b)| a.zip(Map::Add, &b)).transpose()?)
        };
        Ok((shortcut.zip(Map::Blend(1.0, scale), &body)?, Box::new(backward)))
    }
}
