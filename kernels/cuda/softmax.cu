// The softmax, as src/portable/softmax.rs defines it. A warp takes a row.
#include "math.cuh"
#include "tree.cuh"

// Threads may differ in the sign of a zero, which the exponential then loses.
INLINE float largest_of(const float* __restrict__ row, u32 size) {
    float largest = -infinity();
    ROLLED for (u32 index = lane_index(); index < size; index += WARP) largest = larger(largest, row[index]);
    ROLLED for (u32 distance = 1; distance < WARP; distance *= 2) {
        largest = larger(largest, from_lane(largest, lane_index() ^ distance));
    }
    return largest;
}

KERNEL softmax(const float* __restrict__ x, float* __restrict__ y, u32 rows, u32 size, u32 empty_rows_zero) {
    if (warp_index() >= rows) return;
    x += warp_index() * size, y += warp_index() * size;
    float largest = largest_of(x, size);
    bool zeros = empty_rows_zero && largest == -infinity();
    auto power = [&](u32 index) { return exact_exp(x[index] - largest); };
    float total = row_sum(size, power);
    ROLLED for (u32 index = lane_index(); index < size; index += WARP) y[index] = zeros ? 0.0f : power(index) / total;
}

KERNEL softmax_backward(const float* __restrict__ dy, const float* __restrict__ y, float* __restrict__ dx,
                        u32 rows, u32 size) {
    if (warp_index() >= rows) return;
    u32 start = warp_index() * size;
    dy += start, y += start, dx += start;
    float dot = row_sum(size, [&](u32 index) { return dy[index] * y[index]; });
    ROLLED for (u32 index = lane_index(); index < size; index += WARP) dx[index] = y[index] * (dy[index] - dot);
}
