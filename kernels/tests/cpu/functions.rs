//! The elementary functions against the same functions in `f64`.

use std::f64::consts::{FRAC_2_SQRT_PI, PI, SQRT_2};

use replicheck_kernels::math;

const INFINITY: f32 = f32::INFINITY;

/// By its series, whose terms all have one sign. It is for |x| < 2.
fn erf_series(x: f64) -> f64 {
    let sum = (1..60).rev().fold(1.0, |sum, k| 1.0 + sum * 2.0 * x * x / f64::from(2 * k + 1));
    FRAC_2_SQRT_PI * x * (-x * x).exp() * sum
}

/// By Laplace's continued fraction, where 1 − erf would cancel.
fn erfc(x: f64) -> f64 {
    match x {
        ..=-2.0 => 2.0 - erfc(-x),
        2.0.. => {
            (-x * x).exp()
                / PI.sqrt()
                / (1..60).rev().fold(x, |rest, k| x + f64::from(k) / 2.0 / rest)
        }
        _ => 1.0 - erf_series(x),
    }
}

fn erf(x: f64) -> f64 {
    if x.abs() < 2.0 { erf_series(x) } else { 1.0 - erfc(x) }
}

fn gelu(x: f64) -> f64 {
    x / 2.0 * erfc(-x / SQRT_2)
}

/// With the sigmoid, since 1 + tanh would cancel.
fn gelu_tanh(x: f64) -> f64 {
    x / (1.0 + (-2.0 * (2.0 / PI).sqrt() * (x + 0.044715 * x * x * x)).exp())
}

/// Finite numbers of every size and both signs, and many more of those that a model meets.
fn arguments() -> impl Iterator<Item = f32> {
    let usual = (0.01_f32.to_bits()..16.0_f32.to_bits()).step_by(1201);
    (0..INFINITY.to_bits()).step_by(30_011).chain(usual).map(f32::from_bits).flat_map(|x| [x, -x])
}

/// The error in units of the last place of `exact`.
fn ulps(found: f32, exact: f64) -> f64 {
    if found == exact as f32 || found.is_nan() && exact.is_nan() {
        return 0.0;
    }
    let size = (exact as f32).abs();
    let error = (f64::from(found) - exact).abs() / f64::from(size.next_up() - size);
    if error.is_nan() { f64::INFINITY } else { error }
}

#[test]
fn each_function_keeps_its_bound() {
    type Bound = (&'static str, fn(f32) -> f32, fn(f64) -> f64, f64);
    let bounds: [Bound; 9] = [
        ("log", math::log, f64::ln, 2.0),
        ("log1p", math::log1p, f64::ln_1p, 3.0),
        ("tanh", math::tanh, f64::tanh, 2.0),
        ("sin", math::sin, f64::sin, 1.0),
        ("cos", math::cos, f64::cos, 1.0),
        ("erf", math::erf, erf, 2.0),
        ("erf_slope", math::erf_slope, |x| FRAC_2_SQRT_PI * (-x * x).exp(), 3.0),
        ("gelu", math::gelu, gelu, 8.0),
        ("gelu_tanh", math::gelu_tanh, gelu_tanh, 8.0),
    ];
    for (name, ours, exact, bound) in bounds {
        for x in arguments() {
            let error = ulps(ours(x), exact(x.into()));
            assert!(error <= bound, "{name}({x:e}) is wrong by {error} ULP");
        }
    }
}

#[test]
fn the_slope_of_each_gelu_is_its_derivative() {
    let check = |slope: fn(f32) -> f32, function: fn(f64) -> f64| {
        for x in arguments().filter(|x| x.abs() < 12.0).step_by(7) {
            let at = f64::from(x);
            let exact = (function(at + 1e-6) - function(at - 1e-6)) / 2e-6;
            // A slope crosses zero, so its error is measured against both of its terms.
            let size = exact.abs() + function(at).abs().min(1.0) + 1e-36;
            assert!((f64::from(slope(x)) - exact).abs() < 8e-7 * size, "at {x:e}");
        }
    };
    check(math::gelu_slope, gelu);
    check(math::gelu_tanh_slope, gelu_tanh);
}

#[test]
fn the_sine_and_cosine_are_right_next_to_their_zeros() {
    // 16367173 · 2⁷² is the `f32` that is nearest to a multiple of π/2.
    let nearest = 16_367_173.0 * 2.0_f32.powi(72);
    let multiples = (1..100_000).map(|k| (f64::from(k) * PI / 2.0) as f32);
    for x in multiples.chain([nearest, 2.0 * nearest, f32::MAX]) {
        assert!(ulps(math::sin(x), f64::from(x).sin()) <= 1.0, "sin({x:e})");
        assert!(ulps(math::cos(x), f64::from(x).cos()) <= 1.0, "cos({x:e})");
    }
}

#[test]
fn zeros_infinities_and_nan_give_the_limits() {
    const NAN: f32 = f32::NAN;
    type Limits = (fn(f32) -> f32, [f32; 4]);
    let limits: [Limits; 10] = [
        (math::log, [NAN, -INFINITY, -INFINITY, INFINITY]),
        (math::log1p, [NAN, -0.0, 0.0, INFINITY]),
        (math::tanh, [-1.0, -0.0, 0.0, 1.0]),
        (math::erf, [-1.0, -0.0, 0.0, 1.0]),
        (math::sin, [NAN, -0.0, 0.0, NAN]),
        (math::cos, [NAN, 1.0, 1.0, NAN]),
        (math::gelu, [-0.0, -0.0, 0.0, INFINITY]),
        (math::gelu_tanh, [-0.0, -0.0, 0.0, INFINITY]),
        (math::gelu_slope, [-0.0, 0.5, 0.5, 1.0]),
        (math::gelu_tanh_slope, [-0.0, 0.5, 0.5, 1.0]),
    ];
    for (function, expected) in limits {
        let found = [-INFINITY, -0.0, 0.0, INFINITY].map(function);
        assert_eq!(format!("{found:?}"), format!("{expected:?}"));
        assert!(function(NAN).is_nan());
    }
    assert_eq!(math::log1p(-1.0), -INFINITY);
}
