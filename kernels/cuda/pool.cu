// Max pooling, as src/portable/pool.rs defines it.
#include "math.cuh"

// One axis of the window. Mirrors `Side` in src/cuda/pool.rs.
struct Side {
    Divisor input, output, stride;
    u32 kernel, padding;

    // The taps that fall inside the plane at an output's `place`.
    INLINE u32 first_tap(u32 place) const { return padding - min(padding, place * stride.value); }
    INLINE u32 end_tap(u32 place) const { return min(kernel, input.value + padding - place * stride.value); }
    INLINE u32 source(u32 place, u32 tap) const { return place * stride.value + tap - padding; }

    // The outputs whose windows cover the input `at`.
    INLINE u32 first_place(u32 at) const { return at + padding < kernel ? 0 : (at + padding - kernel) / stride + 1; }
    INLINE u32 end_place(u32 at) const { return min(output.value, (at + padding) / stride + 1); }
    INLINE u32 tap(u32 place, u32 at) const { return at + padding - place * stride.value; }
};

KERNEL max_pool(const float* __restrict__ x, float* y, float* winners, Side down, Side across, u32 len) {
    u32 index = thread_index();
    if (index >= len) return;
    u32 column = index % across.output, row = index / across.output % down.output;
    x += index / across.output / down.output * down.input.value * across.input.value;
    // The first tap is chosen unless a larger one or a NaN follows, even if it is -inf itself.
    float best = -infinity();
    u32 winner = down.first_tap(row) * across.kernel + across.first_tap(column);
    ROLLED for (u32 i = down.first_tap(row); i < down.end_tap(row); i++) {
        ROLLED for (u32 j = across.first_tap(column); j < across.end_tap(column); j++) {
            float value = x[down.source(row, i) * across.input.value + across.source(column, j)];
            if (value > best || is_nan(value)) best = value, winner = i * across.kernel + j;
        }
    }
    y[index] = best;
    winners[index] = (float)winner;
}

// Each input looks for the windows whose maximum it is, so no two threads add to one element.
KERNEL max_pool_backward(const float* __restrict__ dy, const float* __restrict__ winners, float* dx,
                         Side down, Side across, u32 len) {
    u32 index = thread_index();
    if (index >= len) return;
    u32 column = index % across.input, row = index / across.input % down.input;
    u32 plane = index / across.input / down.input * down.output.value * across.output.value;
    float sum = 0.0f;
    ROLLED for (u32 i = down.first_place(row); i < down.end_place(row); i++) {
        ROLLED for (u32 j = across.first_place(column); j < across.end_place(column); j++) {
            u32 at = plane + i * across.output.value + j;
            float gradient = dy[at];
            if (winners[at] == (float)(down.tap(i, row) * across.kernel + across.tap(j, column))) sum += gradient;
        }
    }
    dx[index] = sum;
}
