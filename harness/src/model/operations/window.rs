//! The geometry that convolution and pooling share.

use replicheck_kernels::Window;

use super::axes::need;
use crate::support::keys::{Checked, MAX_ELEMENTS};

pub fn check_window(window: Window) -> Checked<Window> {
    let Window { input, kernel, stride, padding } = window;
    let in_range = kernel.iter().chain(&stride).all(|size| (1..=MAX_ELEMENTS).contains(size))
        && padding.iter().all(|&size| size <= MAX_ELEMENTS);
    need(in_range, format_args!("a kernel and a stride from 1 to {MAX_ELEMENTS}"))?;
    need(
        fits(window),
        format_args!("a kernel no larger than {input:?} with its padding, and has {kernel:?}"),
    )?;
    Ok(window)
}

/// Whether the window has a place in the padded input.
pub fn fits(window: Window) -> bool {
    (0..2).all(|axis| window.kernel[axis] <= window.input[axis] + 2 * window.padding[axis])
}
