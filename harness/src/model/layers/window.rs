//! The geometry that convolution and pooling share.

use replicheck_kernels::Window;

use crate::model::Builder;
use crate::support::keys::{Checked, Problem};

/// Refuses a window that has no place in the padded input.
pub fn fitted(builder: &Builder, window: Window) -> Checked<Window> {
    if (0..2).all(|axis| window.kernel[axis] <= window.input[axis] + 2 * window.padding[axis]) {
        return Ok(window);
    }
    let Builder { name, shape, .. } = builder;
    Err(Problem::at(
        "kernel",
        format!("the kernel of `{name}` is larger than its input {shape:?} with its padding"),
    ))
}
