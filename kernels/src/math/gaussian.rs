//! The error function and both GELUs, with their slopes.
//!
//! Their tails are e to a large power, which multiplies any rounding of that power. So each power
//! is kept in two parts.

use std::f32::consts::{FRAC_2_SQRT_PI, SQRT_2};

use super::exponential::{at_most, exp_of_sum, polynomial};

/// 1 / √(2π), the normal density at 0.
const PEAK: f32 = 0.3989423;

/// Past this, e^(−a²/2) and the slope of a GELU's tail round to zero.
const WIDE_LIMIT: f32 = 15.0;
/// Past this, e^(−a²) and the tail of the GELU with tanh round to zero.
const NARROW_LIMIT: f32 = 11.0;

/// e^(factor · a²), where the factor is −1 or −½.
#[inline(always)]
fn bell(a: f32, factor: f32) -> f32 {
    // Twelve bits have an exact square.
    let high = f32::from_bits(a.to_bits() & 0xffff_f000);
    exp_of_sum(high * high * factor, (a - high) * (a + high) * factor)
}

/// Φ(−a) · e^(a²/2), where Φ is the normal distribution function. A minimax fit of the relative
/// error on [0, 15].
#[inline(always)]
fn tail_ratio(a: f32) -> f32 {
    polynomial(a, [0.0041220034, 0.04068727, 0.18341844, 0.43857816, 0.5])
        / polynomial(a, [0.0103322165, 0.1019941, 0.46994755, 1.2033222, 1.6750412, 1.0])
}

/// The error function, within 2 ULP.
#[inline(always)]
pub fn erf(x: f32) -> f32 {
    // A minimax fit of the relative error on [0, 1].
    const NEAR: [f32; 7] = [
        7.806903e-5,
        -0.0007997853,
        0.005187162,
        -0.026853347,
        0.11283579,
        -0.37612626,
        0.12837917,
    ];
    let a = at_most(x.abs(), NARROW_LIMIT);
    let near = a + a * polynomial(a * a, NEAR);
    let far = 1.0 - 2.0 * (bell(a, -1.0) * tail_ratio(a * SQRT_2));
    if a < 1.0 { near } else { far }.copysign(x)
}

/// The derivative of [`erf`].
#[inline(always)]
pub fn erf_slope(x: f32) -> f32 {
    FRAC_2_SQRT_PI * bell(at_most(x.abs(), NARROW_LIMIT), -1.0)
}

/// x · Φ(x), within 8 ULP.
#[inline(always)]
pub fn gelu(x: f32) -> f32 {
    let a = at_most(x.abs(), WIDE_LIMIT);
    // x · Φ(x) is x + (−x) · Φ(−x), so one tail serves both signs.
    let tail = bell(a, -0.5) * (a * tail_ratio(a));
    if x > 0.0 { x - tail } else { tail.copysign(x) }
}

/// The derivative of [`gelu`].
#[inline(always)]
pub fn gelu_slope(x: f32) -> f32 {
    let a = at_most(x.abs(), WIDE_LIMIT);
    let tail = bell(a, -0.5) * (tail_ratio(a) - a * PEAK);
    if x > 0.0 { 1.0 - tail } else { tail }
}

/// The GELU with tanh is x · sigmoid(v), where v = x · (`LINEAR` + `CUBIC` · x²).
const LINEAR: f64 = 1.595_769_121_605_730_8;
const CUBIC: f64 = LINEAR * 0.044715;

/// e⁻ᵛ at a ≥ 0.
#[inline(always)]
fn odds(a: f32) -> f32 {
    let a = f64::from(a);
    let v = a * (LINEAR + CUBIC * (a * a));
    let high = v as f32;
    exp_of_sum(-high, (f64::from(high) - v) as f32)
}

/// x/2 · (1 + tanh(√(2/π) · (x + 0.044715 · x³))), within 8 ULP.
#[inline(always)]
pub fn gelu_tanh(x: f32) -> f32 {
    let a = at_most(x.abs(), NARROW_LIMIT);
    let odds = odds(a);
    (if x > 0.0 { x } else { (a * odds).copysign(x) }) / (1.0 + odds)
}

/// The derivative of [`gelu_tanh`].
#[inline(always)]
pub fn gelu_tanh_slope(x: f32) -> f32 {
    let a = at_most(x.abs(), NARROW_LIMIT);
    let odds = odds(a);
    let gate = 1.0 / (1.0 + odds);
    let growth = a * (LINEAR as f32 + (3.0 * CUBIC) as f32 * (a * a));
    let tail = odds * (gate * (1.0 - growth * gate));
    if x > 0.0 { 1.0 - tail } else { tail }
}
