//! Max pooling.

use replicheck_kernels::Window;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::builder::Builder;
use super::window::fitted;
use crate::model::builder::Value;
use crate::model::operations::max_pool;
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

impl MaxPoolKeys {
    pub fn build(&self, builder: &mut Builder, x: &Value) -> Checked<Value> {
        let kernel = self.kernel.checked("kernel", 1)?;
        let stride = self.stride.unwrap_or(self.kernel).checked("stride", 1)?;
        let padding = self.padding.unwrap_or(Pair::Both(0)).checked("padding", 0)?;
        keys::require(
            (0..2).all(|axis| 2 * padding[axis] <= kernel[axis]),
            "padding",
            "be at most half of `kernel`",
        )?;
        let window = match x.shape[..] {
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
                    x,
                    "[channels, height, width], or [channels, length] with single sizes",
                ));
            }
        };
        let Window { input: [height, width], kernel, stride, padding } =
            fitted(builder, x, window)?;
        let planes = x.reshaped(&[x.shape[0], height, width]);
        let y = max_pool(&mut builder.graph, &planes, [kernel, stride, padding])?;
        Ok(y.reshaped(&[&x.shape[..1], &y.shape[4 - x.shape.len()..]].concat()))
    }
}
