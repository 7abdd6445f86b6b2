//! Max pooling.

use replicheck_kernels::collective::{Batch, apply};
use replicheck_kernels::{Kernel, Pool, Window};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::window::fitted;
use crate::Result;
use crate::model::{Backward, Builder, Layer, Pass};
use crate::support::keys::{self, Checked, Pair};

/// The largest element in each window, over a plane or a length.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MaxPoolKeys {
    /// The window's size.
    kernel: Pair,
    /// The distance between the window's places. Default: the window's size.
    stride: Option<Pair>,
    /// What is added on each side, and never wins. Default: 0.
    padding: Option<Pair>,
}

#[derive(Clone, Copy)]
pub struct MaxPool {
    channels: usize,
    window: Window,
}

impl MaxPoolKeys {
    pub fn build(&self, builder: &mut Builder) -> Checked<MaxPool> {
        let kernel = self.kernel.checked("kernel", 1)?;
        let stride = self.stride.unwrap_or(self.kernel).checked("stride", 1)?;
        let padding = self.padding.unwrap_or(Pair::Both(0)).checked("padding", 0)?;
        keys::require(
            (0..2).all(|axis| 2 * padding[axis] <= kernel[axis]),
            "padding",
            "be at most half of `kernel`",
        )?;
        let window = match builder.shape[..] {
            [_, height, width] => Window { input: [height, width], kernel, stride, padding },
            [_, length] if [kernel, stride, padding].iter().all(|pair| pair[0] == pair[1]) => {
                Window {
                    input: [1, length],
                    kernel: [1, kernel[1]],
                    stride,
                    padding: [0, padding[1]],
                }
            }
            _ => {
                return Err(builder.wrong_input(
                    "[channels, height, width], or [channels, length] with single sizes",
                ));
            }
        };
        let pool = MaxPool { channels: builder.shape[0], window: fitted(builder, window)? };
        builder.shape = [&[pool.channels], &window.output()[3 - builder.shape.len()..]].concat();
        Ok(pool)
    }
}

impl Layer for MaxPool {
    fn forward(&self, _: &mut Pass, x: Batch, _: bool) -> Result<(Batch, Backward)> {
        let Self { channels, window } = *self;
        let pool = move |samples: usize| Pool { planes: samples * channels, window };
        let mut winners = Vec::new();
        let y = x.transform(|_, piece, samples| {
            let [y, won] = piece.device().run(Kernel::MaxPool(pool(samples)), &[piece])?;
            winners.push(won);
            Ok(y)
        })?;
        let backward = move |_: &mut Pass, dy: Batch| {
            Ok(Some(dy.transform(|shard, piece, samples| {
                apply(Kernel::MaxPoolBackward(pool(samples)), &[piece, &winners[shard]])
            })?))
        };
        Ok((y, Box::new(backward)))
    }
}
