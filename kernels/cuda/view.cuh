// Reading a tensor through strides.
#pragma once
#include "common.cuh"

constexpr int MAX_AXES = 9;

// Mirrors `View` in src/cuda/layout.rs. The last axis comes first.
struct View {
    u32 rank;
    struct {
        Divisor size;
        u32 stride;
    } axes[MAX_AXES];

    INLINE u32 offset(u32 index) const {
        u32 sum = 0;
        UNROLL for (int axis = 0; axis < MAX_AXES; axis++) {
            sum += index % axes[axis].size * axes[axis].stride;
            if (axis + 1 == rank) break;
            index = index / axes[axis].size;
        }
        return sum;
    }

    INLINE Quad read(const float* tensor, Four own) const {
        Quad quad;
        u32 start = offset(own.first), stride = axes[0].stride;
        const float* from = tensor + start;
        if (own.first % axes[0].size + 4 > axes[0].size.value) {
            // The four cross the end of a row.
            quad.at[0] = __ldg(from);
            UNROLL for (int i = 1; i < 4; i++) quad.at[i] = __ldg(tensor + offset(own.index(i)));
        } else if (stride == 1 && aligned(from)) {
            load(quad, from);
        } else {
            UNROLL for (int i = 0; i < 4; i++) quad.at[i] = __ldg(tensor + (start + i * stride));
        }
        return quad;
    }
};
