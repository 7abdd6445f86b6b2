// src/math/gaussian.rs, operation for operation.
#pragma once
#include "math.cuh"

constexpr float PEAK = 0.3989423f;
constexpr float FRAC_2_SQRT_PI = 1.12837916709551257390f;
constexpr float WIDE_LIMIT = 15.0f;
constexpr float NARROW_LIMIT = 11.0f;
constexpr double LINEAR = 1.5957691216057308;
constexpr double CUBIC = LINEAR * 0.044715;

INLINE float bell(float a, float factor) {
    float high = __uint_as_float(__float_as_uint(a) & 0xfffff000);
    return exp_of_sum(high * high * factor, (a - high) * (a + high) * factor);
}

INLINE float tail_ratio(float a) {
    return polynomial(a, 0.0041220034f, 0.04068727f, 0.18341844f, 0.43857816f, 0.5f) /
           polynomial(a, 0.0103322165f, 0.1019941f, 0.46994755f, 1.2033222f, 1.6750412f, 1.0f);
}

INLINE float exact_erf(float x) {
    float a = at_most(fabsf(x), NARROW_LIMIT);
    float series = polynomial(a * a, 7.806903e-5f, -0.0007997853f, 0.005187162f, -0.026853347f, 0.11283579f,
                              -0.37612626f, 0.12837917f);
    return with_sign_of(a < 1.0f ? a + a * series : 1.0f - 2.0f * (bell(a, -1.0f) * tail_ratio(a * SQRT_2)), x);
}

INLINE float erf_slope(float x) { return FRAC_2_SQRT_PI * bell(at_most(fabsf(x), NARROW_LIMIT), -1.0f); }

INLINE float gelu(float x) {
    float a = at_most(fabsf(x), WIDE_LIMIT);
    float tail = bell(a, -0.5f) * (a * tail_ratio(a));
    return x > 0.0f ? x - tail : with_sign_of(tail, x);
}

INLINE float gelu_slope(float x) {
    float a = at_most(fabsf(x), WIDE_LIMIT);
    float tail = bell(a, -0.5f) * (tail_ratio(a) - a * PEAK);
    return x > 0.0f ? 1.0f - tail : tail;
}

INLINE float odds_at(double a) {
    double v = a * (LINEAR + CUBIC * (a * a));
    float high = (float)v;
    return exp_of_sum(-high, (float)((double)high - v));
}

INLINE float gelu_tanh(float x) {
    float a = at_most(fabsf(x), NARROW_LIMIT);
    float odds = odds_at(a);
    return (x > 0.0f ? x : with_sign_of(a * odds, x)) / (1.0f + odds);
}

INLINE float gelu_tanh_slope(float x) {
    float a = at_most(fabsf(x), NARROW_LIMIT);
    float odds = odds_at(a);
    float gate = 1.0f / (1.0f + odds);
    float growth = a * ((float)LINEAR + (float)(3.0 * CUBIC) * (a * a));
    float tail = odds * (gate * (1.0f - growth * gate));
    return x > 0.0f ? 1.0f - tail : tail;
}
