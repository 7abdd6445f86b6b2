//! The window of a `conv2d` or `max_pool` layer.

use replicheck_kernels::Window;

use super::builder::Builder;
use crate::model::builder::Value;
use crate::model::operations::fits;
use crate::support::keys::{Checked, Problem};

/// Refuses a window that has no place in the padded input.
pub fn fitted(builder: &Builder, x: &Value, window: Window) -> Checked<Window> {
    if fits(window) {
        return Ok(window);
    }
    let (name, shape) = (builder.name(), &x.shape);
    Err(Problem::at(
        "kernel",
        format!("the kernel of `{name}` is larger than its input {shape:?} with its padding"),
    ))
}
