// One launch of an element-wise kernel over many tensors.
#pragma once
#include "common.cuh"

// Each job has its own run of blocks. Mirrors `Span` in src/cuda/jobs.rs.
struct Span {
    u32 first_block, len;

    INLINE Four own() const { return {4 * (thread_index() - first_block * blockDim.x), len}; }
};

// This block's job. A job that is alone comes as an argument, and needs no table.
template <class Job> INLINE Job own_job(Job alone, const Job* table, u32 count) {
    if (count == 1) return alone;
    u32 low = 0, high = count;
    ROLLED while (high - low > 1) {
        u32 middle = (low + high) / 2;
        if (table[middle].span.first_block <= blockIdx.x) low = middle;
        else high = middle;
    }
    return table[low];
}
