// The functions of each element, as src/kernel/map.rs defines them.
#pragma once
#include "gaussian.cuh"
#include "trigonometric.cuh"

// In the order of `map_arguments` in src/cuda/elementwise.rs.
enum Map : u32 {
    RELU, SILU, SIGMOID, SQRT, INVERSE_STD, SCALE, DIVIDE_BY, ROUND_F16, ROUND_BF16,
    RELU_BACKWARD, SILU_BACKWARD, SIGMOID_BACKWARD, ADD, MULTIPLY, DIVIDE, BLEND, LERP,
    ADD_CONSTANT, GELU, GELU_TANH, TANH, ERF, EXP, LOG, LOG1P, ABS, SIN, COS, FLOOR,
    GELU_BACKWARD, GELU_TANH_BACKWARD, ERF_BACKWARD, LOG1P_BACKWARD, ABS_BACKWARD,
    SIN_BACKWARD, COS_BACKWARD, TANH_BACKWARD, SQRT_BACKWARD, SUBTRACT, EQUAL, LESS, LESS_EQUAL,
    CLAMP, CLAMP_BACKWARD, KEEP_WHERE, KEEP_UNLESS,
};

INLINE float silu_slope(float x) {
    float gate = sigmoid(x);
    return gate * (1.0f + x * (1.0f - gate));
}

INLINE float one_if(bool holds) { return holds ? 1.0f : 0.0f; }

INLINE Quad shifted(Quad quad, float last) { return {quad.at[1], quad.at[2], quad.at[3], last}; }

// Each leaves its results in `as`. A long formula is a loop, which keeps the code small. Its elements move
// through the first place, since an index that varies would put them in local memory.
#define SHORT(name, formula)                                   \
    case name:                                                 \
        UNROLL for (int i = 0; i < 4; i++) {                   \
            [[maybe_unused]] float a = as.at[i], b = bs.at[i]; \
            as.at[i] = formula;                                \
        }                                                      \
        break
#define LONG(name, formula)                                    \
    case name:                                                 \
        ROLLED for (int i = 0; i < 4; i++) {                   \
            [[maybe_unused]] float a = as.at[0], b = bs.at[0]; \
            as = shifted(as, formula), bs = shifted(bs, b);    \
        }                                                      \
        break

// Mirrors `Function` in src/cuda/elementwise.rs. `p` and `q` are its constants.
struct Function {
    Map map;
    float p, q;

    INLINE Quad of_one(Quad as) const {
        Quad bs{};
        switch (map) {
            SHORT(RELU, gated(a, a));
            SHORT(SILU, a * sigmoid(a));
            SHORT(SIGMOID, sigmoid(a));
            SHORT(SQRT, __fsqrt_rn(a));
            SHORT(INVERSE_STD, inverse_std(a, p));
            SHORT(SCALE, a * p);
            SHORT(DIVIDE_BY, a / p);
            SHORT(ROUND_F16, round_to_f16(a));
            SHORT(ROUND_BF16, round_to_bf16(a));
            SHORT(ADD_CONSTANT, a + p);
            SHORT(ABS, fabsf(a));
            SHORT(FLOOR, floorf(a));
            SHORT(CLAMP, at_most(a < p ? p : a, q));
            LONG(GELU, gelu(a));
            LONG(GELU_TANH, gelu_tanh(a));
            LONG(TANH, exact_tanh(a));
            LONG(ERF, exact_erf(a));
            LONG(EXP, exact_exp(a));
            LONG(LOG, exact_log(a));
            LONG(LOG1P, exact_log1p(a));
            LONG(SIN, exact_sin(a));
            LONG(COS, exact_cos(a));
        }
        return as;
    }

    INLINE Quad of_two(Quad as, Quad bs) const {
        switch (map) {
            SHORT(ADD, a + b);
            SHORT(SUBTRACT, a - b);
            SHORT(MULTIPLY, a * b);
            SHORT(DIVIDE, a / b);
            SHORT(BLEND, a * p + b * q);
            SHORT(LERP, a + (b - a) * p);
            SHORT(EQUAL, one_if(a == b));
            SHORT(LESS, one_if(a < b));
            SHORT(LESS_EQUAL, one_if(a <= b));
            SHORT(KEEP_WHERE, b == 0.0f ? p : a);
            SHORT(KEEP_UNLESS, b != 0.0f ? p : a);
            SHORT(RELU_BACKWARD, gated(a, b));
            SHORT(SILU_BACKWARD, a * silu_slope(b));
            SHORT(SIGMOID_BACKWARD, a * (b * (1.0f - b)));
            SHORT(LOG1P_BACKWARD, a / (1.0f + b));
            SHORT(ABS_BACKWARD, a * (one_if(b > 0.0f) - one_if(b < 0.0f)));
            SHORT(TANH_BACKWARD, a * (1.0f - b * b));
            SHORT(SQRT_BACKWARD, a / (b + b));
            SHORT(CLAMP_BACKWARD, b <= p || b >= q ? 0.0f : a);
            LONG(GELU_BACKWARD, a * gelu_slope(b));
            LONG(GELU_TANH_BACKWARD, a * gelu_tanh_slope(b));
            LONG(ERF_BACKWARD, a * erf_slope(b));
            LONG(SIN_BACKWARD, a * exact_cos(b));
            LONG(COS_BACKWARD, a * -exact_sin(b));
        }
        return as;
    }
};
