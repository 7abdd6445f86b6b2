//! Elementary functions built from operations that IEEE 754 defines exactly.
//!
//! The platform's `exp`, `ln`, `cos` and `powf` differ between systems in the last bit, so
//! nothing that reaches a tensor may call them.

mod exponential;
mod gaussian;
mod trigonometric;

use std::f64::consts::PI;

pub use exponential::{exp, ln, log, log1p, sigmoid, tanh};
pub use gaussian::{erf, erf_slope, gelu, gelu_slope, gelu_tanh, gelu_tanh_slope};
pub use trigonometric::{cos, sin};

/// The larger of two numbers: `a` on a tie, and NaN if either is.
#[inline(always)]
pub fn max(a: f32, b: f32) -> f32 {
    if b > a || b.is_nan() { b } else { a }
}

/// The nearest half-precision number, ties to even. Unlike a conversion, it vectorises everywhere.
#[inline(always)]
pub fn round_to_f16(x: f32) -> f32 {
    // Adding a number whose last place is that of the result rounds to it.
    let exponent = (x.to_bits() >> 23 & 0xff).clamp(127 - 14, 127 + 16);
    let rounder = f32::from_bits((exponent + 13) << 23);
    let rounded = (x.abs() + rounder) - rounder;
    if rounded > 65_504.0 { f32::INFINITY } else { rounded }.copysign(x)
}

/// a · b + c with one rounding, without the processor's or the C library's help.
#[inline(always)]
pub fn fma(a: f32, b: f32, c: f32) -> f32 {
    let (product, addend) = (f64::from(a) * f64::from(b), f64::from(c));
    let sum = product + addend;
    let addend_part = sum - product;
    let error = (product - (sum - addend_part)) + (addend - addend_part);
    // An inexact sum is rounded to odd, so that narrowing it cannot round a second time.
    let inexact = error.abs() > 0.0;
    let overshot = inexact && (error < 0.0) != (sum < 0.0);
    f64::from_bits((sum.to_bits() - u64::from(overshot)) | u64::from(inexact)) as f32
}

/// `base` to a whole power, by squaring from the lowest bit up.
pub fn power(mut base: f64, mut exponent: u64) -> f64 {
    let mut result = 1.0;
    while exponent > 0 {
        if exponent & 1 == 1 {
            result *= base;
        }
        base *= base;
        exponent >>= 1;
    }
    result
}

/// cos(π · numerator / denominator), exact at multiples of π/2. The denominator is not zero.
pub fn cos_pi(numerator: u64, denominator: u64) -> f64 {
    let half_turn = i128::from(denominator);
    let angle = i128::from(numerator) % (2 * half_turn);
    let angle = angle.min(2 * half_turn - angle);
    // cos θ = sin(π/2 − θ), whose series converges quickly on [−π/2, π/2].
    let complement = half_turn - 2 * angle;
    if complement.abs() == half_turn {
        return complement.signum() as f64;
    }
    let x = PI * (complement as f64 / (2 * half_turn) as f64);
    x * (1..=12)
        .rev()
        .fold(1.0, |series, k| 1.0 - series * (x * x) / f64::from(2 * k * (2 * k + 1)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::{assert_abs_diff_eq, assert_relative_eq, assert_ulps_eq};
    use rand_chacha::ChaCha8Rng;
    use rand_chacha::rand_core::{Rng, SeedableRng};

    #[test]
    fn exp_is_within_two_ulp_down_to_the_subnormals() {
        for step in -110_000..95_000 {
            let x = step as f32 / 1000.0;
            assert_ulps_eq!(exp(x), f64::from(x).exp() as f32, epsilon = 0.0, max_ulps = 2);
        }
        assert_eq!(
            [exp(f32::NEG_INFINITY), exp(0.0), exp(f32::INFINITY)],
            [0.0, 1.0, f32::INFINITY]
        );
        assert!(exp(f32::NAN).is_nan());
    }

    #[test]
    fn ln_is_within_two_ulp() {
        for x in (0x0080_0000..0x7f80_0000).step_by(9973).map(f32::from_bits) {
            assert_ulps_eq!(ln(x), f64::from(x).ln() as f32, epsilon = 0.0, max_ulps = 2);
        }
        assert_eq!(ln(1.0), 0.0);
        assert!(ln(f32::NAN).is_nan());
    }

    #[test]
    fn rounding_to_f16_agrees_with_a_conversion_at_every_tie() {
        for upper in 0..1 << 20 {
            for x in [0, 1, 0xfff].map(|lower| f32::from_bits(upper << 12 | lower)) {
                let (ours, theirs) = (round_to_f16(x), half::f16::from_f32(x).to_f32());
                assert!(ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan());
            }
        }
    }

    #[test]
    fn fma_rounds_once_where_rounding_twice_differs() {
        let [a, b, c] = [0x9700_0800, 0x1cff_f001, 0x0001_0002].map(f32::from_bits);
        assert_eq!(fma(a, b, c).to_bits(), 0x0001_0001);
    }

    #[test]
    fn fma_agrees_with_the_standard_library() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..200_000 {
            let [a, b, c] = [(); 3].map(|()| f32::from_bits(random.next_u32()));
            for c in [c, -(a * b)] {
                let (ours, theirs) = (fma(a, b, c), a.mul_add(b, c));
                assert!(ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan());
            }
        }
    }

    #[test]
    fn host_scalars_match_the_platform_to_rounding() {
        for step in 0..50 {
            assert_abs_diff_eq!(cos_pi(step, 7), (PI * step as f64 / 7.0).cos(), epsilon = 1e-14);
            assert_relative_eq!(
                power(0.999, step * 100),
                0.999_f64.powf(step as f64 * 100.0),
                max_relative = 1e-12
            );
        }
        assert_eq!([cos_pi(0, 2), cos_pi(1, 2), cos_pi(2, 2)], [1.0, 0.0, -1.0]);
    }
}
