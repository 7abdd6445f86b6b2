// src/math, operation for operation. Nothing is fused: the build passes --fmad=false.
#pragma once
#include "common.cuh"

constexpr float LN2_HIGH = 355.0f / 512.0f;
constexpr float LN2_LOW = -2.1219444e-4f;
constexpr float LOG2_E = 1.44269504088896340736f;
constexpr float SQRT_2 = 1.41421356237309504880f;
constexpr float ROUNDER = 12582912.0f;
constexpr float MIN_NORMAL = 0x1p-126f;
constexpr u32 SIGN = 0x80000000;

INLINE float infinity() { return __uint_as_float(0x7f800000); }
INLINE float not_a_number() { return __uint_as_float(0x7fc00000); }

INLINE bool is_nan(float x) { return x != x; }

INLINE float power_of_two(int exponent) { return __uint_as_float((u32)(exponent + 127) << 23); }

// Horner's rule, with the coefficient of the highest power first.
template <class T, class... Rest> INLINE T polynomial(T x, T sum, Rest... rest) {
    ((sum = sum * x + rest), ...);
    return sum;
}

INLINE float at_most(float x, float limit) { return x > limit ? limit : x; }

INLINE float with_sign_of(float size, float sign) {
    return __uint_as_float((__float_as_uint(size) & ~SIGN) | (__float_as_uint(sign) & SIGN));
}

INLINE float scaled_exp(float r, float rounded) {
    float series = polynomial(r, 1.0f / 5040.0f, 1.0f / 720.0f, 1.0f / 120.0f, 1.0f / 24.0f, 1.0f / 6.0f, 0.5f);
    float mantissa = (series * (r * r) + r) + 1.0f;
    int exponent = (int)(__float_as_uint(rounded) - __float_as_uint(ROUNDER));
    return mantissa * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
}

INLINE float exact_exp(float x) {
    x = at_most(x < -104.0f ? -104.0f : x, 89.0f);
    float rounded = x * LOG2_E + ROUNDER;
    float twos = rounded - ROUNDER;
    return scaled_exp((x - twos * LN2_HIGH) - twos * LN2_LOW, rounded);
}

INLINE float exp_of_sum(float high, float low) {
    float rounded = (high + low) * LOG2_E + ROUNDER;
    float twos = rounded - ROUNDER;
    return scaled_exp((high - twos * LN2_HIGH) + (low - twos * LN2_LOW), rounded);
}

INLINE float scaled_ln(float x, int k) {
    float mantissa = __uint_as_float((__float_as_uint(x) & 0x007fffff) | 0x3f800000);
    float twos = (float)((int)(__float_as_uint(x) >> 23) - 127 - k);
    if (mantissa > SQRT_2) {
        mantissa *= 0.5f;
        twos += 1.0f;
    }
    float s = (mantissa - 1.0f) / (mantissa + 1.0f);
    float square = s * s;
    float series = polynomial(square, 2.0f / 9.0f, 2.0f / 7.0f, 2.0f / 5.0f, 2.0f / 3.0f);
    float result = twos * LN2_HIGH + ((s + s) + (s * square * series + twos * LN2_LOW));
    return is_nan(x) ? x : result;
}

INLINE float exact_ln(float x) { return scaled_ln(x, 0); }

INLINE float exact_log(float x) {
    bool small = x < MIN_NORMAL;
    float result = scaled_ln(small ? x * 16777216.0f : x, small ? 24 : 0);
    if (x == infinity()) result = x;
    if (x == 0.0f) result = -infinity();
    return x < 0.0f ? not_a_number() : result;
}

INLINE float exact_log1p(float x) {
    float sum = 1.0f + x;
    float lost = x - (sum - 1.0f);
    float result = exact_log(sum) + (fabsf(lost) > 0.0f ? lost / sum : 0.0f);
    return x == 0.0f ? x : result;
}

INLINE float sigmoid(float x) { return 1.0f / (1.0f + exact_exp(-x)); }

INLINE float exact_tanh(float x) {
    float a = fabsf(x), square = x * x;
    float series = polynomial(square, -0.005694468f, 0.020629836f, -0.053736918f, 0.13331409f, -0.3333328f);
    return with_sign_of(a < 0.625f ? a + a * square * series : 1.0f - 2.0f / (exact_exp(a + a) + 1.0f), x);
}

// An index or a label as a number. It is `size` unless the value is whole and below that.
INLINE u32 index_below(float value, u32 size) {
    u32 index = __float2uint_rz(value);
    return (float)index == value ? min(index, size) : size;
}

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
