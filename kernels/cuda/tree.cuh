// src/order.rs in a warp. No partial sum is -0, so a missing node may be added as +0, and every
// tree is a complete one. All 32 threads must call these functions together.
#pragma once
#include "common.cuh"

constexpr u32 LANES = 32;
constexpr u32 LEAF = 1024;
constexpr u32 WHOLE_WARP = 0xffffffff;

// Two sums that are taken in one pass.
template <class T> struct alignas(2 * sizeof(T)) Pair {
    T first, second;
};

template <class T> INLINE Pair<T> operator+(Pair<T> a, Pair<T> b) {
    return {a.first + b.first, a.second + b.second};
}

template <class T> INLINE T from_lane(T value, u32 lane) {
    return __shfl_sync(WHOLE_WARP, value, lane);
}

template <class T> INLINE Pair<T> from_lane(Pair<T> pair, u32 lane) {
    return {from_lane(pair.first, lane), from_lane(pair.second, lane)};
}

// Addition commutes, so both threads of a pair get the same bits.
template <class T> INLINE T plus_partner(T value, u32 distance) {
    return value + from_lane(value, lane_index() ^ distance);
}

// Folds the upper half onto the lower, in each team of `team` neighbouring threads.
template <class T> INLINE T fold(T value, u32 team) {
    ROLLED for (u32 distance = team / 2; distance > 0; distance /= 2) {
        value = plus_partner(value, distance);
    }
    return value;
}

// Joins the teams' values in pairs, then pairs of pairs.
template <class T> INLINE T join_teams(T value, u32 team) {
    ROLLED for (u32 distance = team; distance < WARP; distance *= 2) {
        value = plus_partner(value, distance);
    }
    return value;
}

// The tree over `node(0..count)`, each of which the whole warp holds. As in a binary counter,
// thread k keeps the finished subtree of 2^k nodes that still waits for its right neighbour.
template <class T, class Node> INLINE T tree(u32 count, Node node) {
    T waiting{}, total{};
    ROLLED for (u32 index = 0; index < count; index++) {
        total = node(index);
        bool last = index + 1 == count;
        u32 level = 0;
        ROLLED for (; last ? index >> level : index >> level & 1; level++) {
            if (index >> level & 1) total = from_lane(waiting, level) + total;
        }
        if (lane_index() == level) waiting = total;
    }
    return total;
}

// The sum of `term(0..size)` over one row.
template <class Term> INLINE float row_sum(u32 size, Term term) {
    return tree<float>((size - 1) / LEAF + 1, [&](u32 chunk) {
        float lane = 0.0f;
        u32 end = min(size, (chunk + 1) * LEAF);
        ROLLED for (u32 index = chunk * LEAF + lane_index(); index < end; index += LANES) lane += term(index);
        return fold(lane, WARP);
    });
}
