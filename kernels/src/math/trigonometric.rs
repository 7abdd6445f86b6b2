//! The sine and cosine of any `f32`, worked out in `f64`.

use std::f64::consts::FRAC_PI_2;

use super::exponential::polynomial;

/// The first 196 bits of 2/π, 28 at a time, so that each part's product with an `f32` is exact.
const TWO_OVER_PI: [u32; 7] =
    [0xa2f9836, 0xe4e4415, 0x29fc275, 0x7d1f534, 0xddc0db6, 0x295993c, 0x439041f];

/// Adding 1.5 · 2⁵² rounds a small number to an integer, which the low bits then hold.
const ROUNDER: f64 = (3_u64 << 51) as f64;

/// A product of 52 bits that reaches 2⁵³ is a multiple of 4.
const WHOLE_TURNS: f64 = (1_u64 << 53) as f64;

/// sin(|x| + quarters · π/2).
#[inline(always)]
fn shifted_sine(x: f32, mut quarters: u64) -> f32 {
    // |x| · 2/π is `quarters + fraction`, apart from whole turns.
    let (mut scaled, mut fraction) = (f64::from(x.abs()), 0.0);
    for part in TWO_OVER_PI {
        scaled *= 1.0 / f64::from(1 << 28);
        let product = scaled * f64::from(part);
        let rest = product - ((product + 4.0 * ROUNDER) - 4.0 * ROUNDER);
        fraction += if product < WHOLE_TURNS { rest } else { 0.0 };
        let rounded = fraction + ROUNDER;
        quarters = quarters.wrapping_add(rounded.to_bits());
        fraction -= rounded - ROUNDER;
    }
    let angle = fraction * FRAC_PI_2;
    let square = angle * angle;
    let odd = [-1.0 / 39_916_800.0, 1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0];
    let even = [-1.0 / 3_628_800.0, 1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0];
    let (sine, cosine) = (angle * polynomial(square, odd), polynomial(square, even));
    let value = if quarters & 1 == 0 { sine } else { cosine };
    let value = if quarters & 2 == 0 { value } else { -value };
    if x.is_finite() { value as f32 } else { f32::NAN }
}

/// The sine, within 1 ULP.
#[inline(always)]
pub fn sin(x: f32) -> f32 {
    shifted_sine(x, 0) * 1.0_f32.copysign(x)
}

/// The cosine, within 1 ULP.
#[inline(always)]
pub fn cos(x: f32) -> f32 {
    shifted_sine(x, 1)
}
