// src/math.rs, operation for operation. Nothing is fused: the build passes --fmad=false.
#pragma once
#include "common.cuh"

constexpr float LN2_HIGH = 355.0f / 512.0f;
constexpr float LN2_LOW = -2.1219444e-4f;
constexpr float LOG2_E = 1.44269504088896340736f;
constexpr float SQRT_2 = 1.41421356237309504880f;
constexpr float ROUNDER = 12582912.0f;

INLINE bool is_nan(float x) { return x != x; }

INLINE float power_of_two(int exponent) { return __uint_as_float((u32)(exponent + 127) << 23); }

INLINE float exact_exp(float x) {
    x = x < -104.0f ? -104.0f : x;
    x = x > 89.0f ? 89.0f : x;
    float rounded = x * LOG2_E + ROUNDER;
    float twos = rounded - ROUNDER;
    float r = (x - twos * LN2_HIGH) - twos * LN2_LOW;
    float series = 1.0f / 5040.0f;
    series = series * r + 1.0f / 720.0f;
    series = series * r + 1.0f / 120.0f;
    series = series * r + 1.0f / 24.0f;
    series = series * r + 1.0f / 6.0f;
    series = series * r + 0.5f;
    float mantissa = (series * (r * r) + r) + 1.0f;
    int exponent = (int)(__float_as_uint(rounded) - __float_as_uint(ROUNDER));
    return mantissa * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
}

INLINE float exact_ln(float x) {
    float mantissa = __uint_as_float((__float_as_uint(x) & 0x007fffff) | 0x3f800000);
    float twos = (float)((int)(__float_as_uint(x) >> 23) - 127);
    if (mantissa > SQRT_2) {
        mantissa *= 0.5f;
        twos += 1.0f;
    }
    float s = (mantissa - 1.0f) / (mantissa + 1.0f);
    float square = s * s;
    float series = 2.0f / 9.0f;
    series = series * square + 2.0f / 7.0f;
    series = series * square + 2.0f / 5.0f;
    series = series * square + 2.0f / 3.0f;
    float result = twos * LN2_HIGH + ((s + s) + (s * square * series + twos * LN2_LOW));
    return is_nan(x) ? x : result;
}

INLINE float sigmoid(float x) { return 1.0f / (1.0f + exact_exp(-x)); }

INLINE float larger(float a, float b) { return b > a || is_nan(b) ? b : a; }

// `value`, or +0 where `gate`, a ReLU's input or output, is zero or negative.
INLINE float gated(float value, float gate) { return gate <= 0.0f ? 0.0f : value; }

INLINE float inverse_std(float variance, float eps) { return 1.0f / __fsqrt_rn(variance + eps); }

INLINE float round_to_f16(float x) {
    unsigned short narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(narrow));
    return x;
}

// In integers, since the instruction needs sm_80.
INLINE float round_to_bf16(float x) {
    u32 bits = __float_as_uint(x);
    return is_nan(x) ? x : __uint_as_float((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
}
