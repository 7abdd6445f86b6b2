//! The exponential, the logarithm, and the functions that follow from them.

use std::f32::consts::{LOG2_E, SQRT_2};

/// ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
const LN2_HIGH: f32 = 355.0 / 512.0;
const LN2_LOW: f32 = -2.121_944_4e-4;

/// Adding 1.5 · 2²³ rounds a small number to an integer, which the low bits then hold.
const ROUNDER: f32 = 12_582_912.0;

/// Horner's rule, with the coefficient of the highest power first.
#[inline(always)]
pub(super) fn polynomial<T, const N: usize>(x: T, coefficients: [T; N]) -> T
where
    T: Copy + std::ops::Add<Output = T> + std::ops::Mul<Output = T>,
{
    let mut sum = coefficients[0];
    for &coefficient in &coefficients[1..] {
        sum = sum * x + coefficient;
    }
    sum
}

/// `x`, or `limit` where `x` is larger. NaN stays NaN.
#[inline(always)]
pub(super) fn at_most(x: f32, limit: f32) -> f32 {
    if x > limit { limit } else { x }
}

/// eˣ, within 2 ULP.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    let x = at_most(if x < -104.0 { -104.0 } else { x }, 89.0);
    let rounded = x * LOG2_E + ROUNDER;
    let twos = rounded - ROUNDER;
    scaled_exp((x - twos * LN2_HIGH) - twos * LN2_LOW, rounded)
}

/// e to the power `high + low`, a sum between −150 and 0 that is too precise for one `f32`.
#[inline(always)]
pub(super) fn exp_of_sum(high: f32, low: f32) -> f32 {
    let rounded = (high + low) * LOG2_E + ROUNDER;
    let twos = rounded - ROUNDER;
    scaled_exp((high - twos * LN2_HIGH) + (low - twos * LN2_LOW), rounded)
}

/// eʳ · 2ᵏ for a small r, where `rounded` is k + [`ROUNDER`].
#[inline(always)]
fn scaled_exp(r: f32, rounded: f32) -> f32 {
    let series =
        polynomial(r, [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5]);
    let mantissa = (series * (r * r) + r) + 1.0;
    // Two factors, since the whole power of two may be out of range where the result is not.
    let exponent = rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    let power = |exponent: i32| f32::from_bits((exponent.wrapping_add(127) as u32) << 23);
    mantissa * power(exponent >> 1) * power(exponent.wrapping_sub(exponent >> 1))
}

/// The natural logarithm of a positive normal number, within 2 ULP. NaN gives NaN.
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    scaled_ln(x, 0)
}

/// ln(x / 2ᵏ) of a positive normal number x.
#[inline(always)]
fn scaled_ln(x: f32, k: i32) -> f32 {
    let mantissa = f32::from_bits(x.to_bits() & 0x007f_ffff | 0x3f80_0000);
    let twos = ((x.to_bits() >> 23) as i32 - 127 - k) as f32;
    let (mantissa, twos) =
        if mantissa > SQRT_2 { (mantissa * 0.5, twos + 1.0) } else { (mantissa, twos) };
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let square = s * s;
    let series = polynomial(square, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0]);
    let result = twos * LN2_HIGH + ((s + s) + (s * square * series + twos * LN2_LOW));
    if x.is_nan() { x } else { result }
}

/// The natural logarithm of any number, within 2 ULP.
#[inline(always)]
pub fn log(x: f32) -> f32 {
    let (normal, k) = if x < f32::MIN_POSITIVE { (x * 16_777_216.0, 24) } else { (x, 0) };
    let result = scaled_ln(normal, k);
    let result = if x == f32::INFINITY { x } else { result };
    let result = if x == 0.0 { f32::NEG_INFINITY } else { result };
    if x < 0.0 { f32::NAN } else { result }
}

/// log(1 + x), within 3 ULP.
#[inline(always)]
pub fn log1p(x: f32) -> f32 {
    let sum = 1.0 + x;
    // What the sum lost to rounding, times the logarithm's slope.
    let lost = x - (sum - 1.0);
    let result = log(sum) + if lost.abs() > 0.0 { lost / sum } else { 0.0 };
    if x == 0.0 { x } else { result }
}

/// 1 / (1 + e⁻ˣ).
#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// The hyperbolic tangent, within 2 ULP.
#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    // A minimax fit of the relative error on [0, 0.625].
    const NEAR: [f32; 5] = [-0.005694468, 0.020629836, -0.053736918, 0.13331409, -0.3333328];
    let (a, square) = (x.abs(), x * x);
    let near = a + a * square * polynomial(square, NEAR);
    let far = 1.0 - 2.0 / (exp(a + a) + 1.0);
    if a < 0.625 { near } else { far }.copysign(x)
}
