// src/math/trigonometric.rs, operation for operation.
#pragma once
#include "math.cuh"

constexpr double WIDE_ROUNDER = 0x3p51;
constexpr double WHOLE_TURNS = 0x1p53;
constexpr double FRAC_PI_2 = 1.57079632679489661923;

INLINE float shifted_sine(float x, u32 quarters) {
    constexpr double TWO_OVER_PI[] = {0xa2f9836, 0xe4e4415, 0x29fc275, 0x7d1f534, 0xddc0db6, 0x295993c, 0x439041f};
    double scaled = fabsf(x), fraction = 0.0;
    UNROLL for (int part = 0; part < 7; part++) {
        scaled *= 0x1p-28;
        double product = scaled * TWO_OVER_PI[part];
        double rest = product - ((product + 4.0 * WIDE_ROUNDER) - 4.0 * WIDE_ROUNDER);
        fraction += product < WHOLE_TURNS ? rest : 0.0;
        double rounded = fraction + WIDE_ROUNDER;
        quarters += (u32)__double_as_longlong(rounded);
        fraction -= rounded - WIDE_ROUNDER;
    }
    double angle = fraction * FRAC_PI_2;
    double square = angle * angle;
    double odd = polynomial(square, -1.0 / 39916800.0, 1.0 / 362880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0);
    double even = polynomial(square, -1.0 / 3628800.0, 1.0 / 40320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0);
    float value = (float)(quarters & 1 ? even : angle * odd);
    return fabsf(x) < infinity() ? (quarters & 2 ? -value : value) : not_a_number();
}

INLINE float exact_sin(float x) { return shifted_sine(x, 0) * with_sign_of(1.0f, x); }
INLINE float exact_cos(float x) { return shifted_sine(x, 1); }
