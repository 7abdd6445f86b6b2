//! Each plane's mean.

use replicheck_kernels::collective::{Batch, apply, sums};
use replicheck_kernels::{Kernel, Map, Planes};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::model::{Backward, Builder, Layer, Pass};
use crate::support::keys::Checked;

/// Each channel's mean, which gives `[channels]`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GlobalAvgPoolKeys {}

pub struct GlobalAvgPool {
    size: usize,
}

impl GlobalAvgPoolKeys {
    pub fn build(&self, builder: &mut Builder) -> Checked<GlobalAvgPool> {
        let (channels, size) = builder.planes();
        builder.shape = vec![channels];
        Ok(GlobalAvgPool { size })
    }
}

impl Layer for GlobalAvgPool {
    fn forward(&self, _: &mut Pass, x: Batch, _: bool) -> Result<(Batch, Backward)> {
        let size = self.size;
        let share = Map::DivideBy(size as f32);
        let y = x.transform(|_, piece, _| {
            sums(Planes::rows(piece.len() / size, size), piece, None)?.map(share)
        })?;
        let backward = move |_: &mut Pass, dy: Batch| {
            Ok(Some(dy.transform(|_, piece, _| {
                apply(Kernel::Spread { planes: piece.len(), size }, &[&piece.map(share)?])
            })?))
        };
        Ok((y, Box::new(backward)))
    }
}
