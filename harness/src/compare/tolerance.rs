//! Every limit on what counts as rounding, each with its reason.
//!
//! A relative limit is a fraction of the tensor's largest magnitude, unless it says otherwise.

use crate::state::{Component, DType};

/// The default `rtol`: about 800 ULP of `f32`, which leaves room for long sums in any order.
pub const RTOL: f64 = 1e-4;

/// The minimum `atol` on a real framework. A running mean that should be zero holds only rounding.
pub const FRAMEWORK_ATOL: f64 = 1e-7;

/// For one call that two engines run from the same state. Under `autocast`, every layer can round
/// its result up in one engine and down in the other, so this is wider than [`reordered_sum`].
pub fn one_call(autocast: Option<DType>) -> f64 {
    match autocast {
        Some(DType::F16) => 1e-2,
        Some(DType::BF16) => 5e-2,
        _ => RTOL,
    }
}

/// What is added to a tensor's largest magnitude before [`one_call`] applies. Without it, a tensor
/// that is zero except for rounding would have a relative error of 100%.
pub fn magnitude_floor(component: Component, largest_gradient: f64) -> f64 {
    match component {
        // A probability near 1, minus its label, is small but keeps the rounding error of 1.
        Component::Gradients => 0.1 * largest_gradient + 1e-2,
        // Tiny values matter here, as in Adam's second moment.
        Component::Optimizer | Component::Scheduler | Component::Scaler => 1e-8,
        // MXNet's cross-entropy is off by 1.4e-6 for a probability of 1.
        Component::Outputs => 1e-1,
        _ => 1e-2,
    }
}

/// For the same gradients, added up in a different order in `dtype`: 4 ULP of a half type.
pub fn reordered_sum(dtype: DType) -> f64 {
    match dtype {
        DType::F16 | DType::BF16 => 4.0 * ulp(dtype).0,
        _ => RTOL,
    }
}

/// A gradient that is zero except for rounding, like that of a bias before BatchNorm, has no scale
/// of its own. A reordered sum may change it by this fraction of the largest gradient.
pub const ZERO_GRADIENT: f64 = 1e-5;

/// A gradient below that is looked at again if it differs by this fraction of its own norm. Noise
/// differs by all of it, and a real gradient in `bf16` by a few percent.
pub const TINY_GRADIENT: f64 = 0.25;

/// Rounding can move a value across the corner of a ReLU, or change which of two is larger. The
/// gradient then jumps. Up to this fraction of its norm, a jump in a few steps is taken for that.
/// It is also above what rounding a constant to `bf16` does to every gradient.
pub const GRADIENT_JUMP: f64 = 5e-3;

/// For two implementations of one update from the same gradient, as a fraction of the update's norm.
/// Adam's `1 - β₂` is off by 6e-5 of itself in `f32`.
pub const UPDATE: f64 = 3.0 * RTOL;

/// What the engine may differ by from an imported module in float64, for a tensor whose largest
/// magnitude is `scale`. `rounding` is what the module itself differs by in float32. That is one
/// draw of an error, and PyTorch adds up some statistics in float64, so it gets a wide margin.
pub fn imported_engine(scale: f64, largest_gradient: Option<f64>, rounding: f64) -> f64 {
    RTOL * scale
        + largest_gradient.map_or(FRAMEWORK_ATOL, |all| ZERO_GRADIENT * all)
        + 16.0 * rounding
}

/// What the engine may differ by besides, as a fraction of `scale`. It adds up a layer's `terms`
/// one after another, where PyTorch adds them in blocks. Over a vocabulary that rounds much more.
pub fn long_chain(terms: usize) -> f64 {
    terms as f64 * f64::from(f32::EPSILON) / 2.0
}

/// The same as [`imported_engine`] for the imported graph in float64. Only its constants were
/// computed in float32.
pub fn imported_graph(scale: f64, largest_gradient: Option<f64>, rounding: f64) -> f64 {
    imported_engine(scale, largest_gradient, 0.0) / 100.0 + rounding
}

/// Up to this size, the square of a gradient can underflow in `f32`. Adam multiplies the square by
/// 1 - β₂, a GPU may flush results below 1e-38 to zero, and the rest is a margin.
pub const MAX_WITHOUT_SQUARE: f64 = 1e-15;

/// A gradient is clearly different, and not just rounded, beyond this many times `rtol`.
pub const CLEAR_MARGIN: f64 = 10.0;

/// By how many ULP a stored mean of `terms` values may miss the exact one. The sum is computed in
/// `f32` at least, and its error grows with the square root of its length. A narrower type rounds once.
pub fn mean_ulps(dtype: DType, terms: usize) -> f64 {
    if dtype.size() < 4 { 1.0 } else { 4.0 + (terms as f64).sqrt() }
}

/// The relative size of one ULP, and the smallest normal value. `f64` is treated as `f32`, since
/// it often holds `f32` results, and the 8-bit types as `bf16`.
pub fn ulp(dtype: DType) -> (f64, f64) {
    match dtype {
        DType::F64 | DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        DType::F16 => (half::f16::EPSILON.into(), half::f16::MIN_POSITIVE.into()),
        _ => (half::bf16::EPSILON.into(), half::bf16::MIN_POSITIVE.into()),
    }
}

/// For two single numbers, such as losses or sample weights, relative to their size: 8 ULP of
/// `f32`. Means over different numbers of replicas round differently.
pub const SCALAR_RTOL: f64 = 1e-6;

/// A shift of a normalised output by fewer standard deviations than this is not reported.
pub const NEGLIGIBLE_SHIFT: f64 = RTOL;
