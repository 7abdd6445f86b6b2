// A channel's sum over a batch, in the order of src/portable/sums.rs.
//
// A *team* of threads sums a leaf, a warp a run of leaves, and a block a *part* of the channel.
// Each of these is a whole subtree, so how the host cuts the work changes no bit. Where a channel
// has several parts the kernel is launched twice: to store their sums, and to join them.
#pragma once
#include "tree.cuh"

// Mirrors `Layout` in src/cuda/channel.rs, which explains the fields.
struct Layout {
    u32 samples, channels, size, leaf_samples, chunk_bits;
    u32 wide, team_bits, steps, warps, parts, units, stored;
};

// A warp's share of one channel of one group. A kernel with one input passes it twice.
template <int INPUTS> struct Share {
    Layout layout;
    const float *a, *b;
    // `column` counts the channels of all groups.
    u32 unit, column, channel, part, warp;

    INLINE Share(Layout layout, const float* a, const float* b) : layout(layout), a(a), b(b) {
        unit = thread_index() / WARP / layout.warps;
        warp = thread_index() / WARP % layout.warps;
        // The second launch runs backwards, to read what the first left in the cache.
        u32 turn = layout.stored ? layout.units - 1 - unit : unit;
        column = turn / layout.parts;
        part = turn % layout.parts;
        channel = column % layout.channels;
    }

    // Only blocks of one-warp units have idle warps, and those blocks have no barrier.
    INLINE bool idle() const { return unit >= layout.units; }

    // Whether this thread is the one that writes the channel's results.
    INLINE bool leads() const { return part == 0 && warp == 0 && lane_index() == 0; }

    // Sums with `add(sum, a, b)`. False if `total` is only a part's, and has been stored.
    template <class T, class Add> INLINE bool sum(T& total, T* partials, Add add) const {
        if (layout.stored) {
            total = join_stored(partials + (u64)column * layout.stored);
            return true;
        }
        total = join_warps(tree<T>(layout.steps, [&](u32 step) {
            T leaf = layout.wide ? sum_leaf<4, T>(step, add) : sum_leaf<1, T>(step, add);
            return join_teams(leaf, team());
        }));
        if (layout.parts > 1 && warp == 0 && lane_index() == 0) partials[unit] = total;
        return layout.parts == 1;
    }

    // Writes `element(a, b)` for each element of the share.
    template <class Element> INLINE void write(float* output, Element element) const {
        ROLLED for (u32 step = layout.steps; step-- > 0;) {
            layout.wide ? write_leaf<4>(step, output, element) : write_leaf<1>(step, output, element);
        }
    }

  private:
    INLINE u32 team() const { return 1 << layout.team_bits; }

    // Calls `visit(real, index, a, b)` on this thread's N lanes of its team's leaf, in their order.
    template <int N, class Visit> INLINE void walk(u32 step, Visit visit) const {
        constexpr int BATCH = N == 4 ? 8 / INPUTS : 8;
        u32 run = (part * layout.warps + warp) * layout.steps + step;
        u32 leaf = run * (WARP >> layout.team_bits) + (lane_index() >> layout.team_bits);
        u32 sample = (leaf >> layout.chunk_bits) * layout.leaf_samples;
        u32 chunk = (leaf & ((1 << layout.chunk_bits) - 1)) * LEAF;
        u32 begin = chunk + (lane_index() & (team() - 1)) * N, end = min(chunk + LEAF, layout.size);
        if (sample >= layout.samples || begin >= end) return;

        int left = min(layout.leaf_samples, layout.samples - sample) * ((end - begin - 1) / LANES + 1);
        sample += column / layout.channels * layout.samples;
        u32 plane = (sample * layout.channels + channel) * layout.size, place = begin;
        ROLLED for (; left > 0; left -= BATCH) {
            u32 index[BATCH];
            Pack<N> of_a[BATCH], of_b[BATCH];
            UNROLL for (int i = 0; i < BATCH; i++) {
                // A short batch reads its first row again, so that no load waits behind a branch.
                index[i] = i == 0 || i < left ? plane + place : index[0];
                load(of_a[i], a + index[i]);
                if (INPUTS == 2) load(of_b[i], b + index[i]);
                bool more = place + LANES < end;
                place = more ? place + LANES : begin;
                plane += more ? 0 : layout.channels * layout.size;
            }
            UNROLL for (int i = 0; i < BATCH; i++) {
                visit(i < left, index[i], of_a[i], INPUTS == 2 ? of_b[i] : of_a[i]);
            }
        }
    }

    template <int N, class T, class Add> INLINE T sum_leaf(u32 step, Add add) const {
        T lanes[N] = {};
        walk<N>(step, [&](bool real, u32, Pack<N> a, Pack<N> b) {
            UNROLL for (int i = 0; i < N; i++) {
                if (real) lanes[i] = add(lanes[i], a.at[i], b.at[i]);
            }
        });
        // A team is narrower than the lanes only where those beyond it are empty.
        UNROLL for (int i = 0; i < N; i++) lanes[i] = fold(lanes[i], team());
        if constexpr (N == 4) return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
        else return lanes[0];
    }

    template <int N, class Element>
    INLINE void write_leaf(u32 step, float* output, Element element) const {
        walk<N>(step, [&](bool real, u32 index, Pack<N> a, Pack<N> b) {
            UNROLL for (int i = 0; i < N; i++) a.at[i] = element(a.at[i], b.at[i]);
            if (real) store(output + index, a);
        });
    }

    template <class T> INLINE T join_warps(T own) const {
        __shared__ T totals[THREADS / WARP];
        if (layout.warps == 1) return own;
        if (lane_index() == 0) totals[warp] = own;
        __syncthreads();
        return join_teams(lane_index() < layout.warps ? totals[lane_index()] : T{}, 1);
    }

    template <class T> INLINE T join_stored(const T* partials) const {
        return tree<T>((layout.stored - 1) / WARP + 1, [&](u32 step) {
            u32 index = step * WARP + lane_index();
            return join_teams(index < layout.stored ? partials[index] : T{}, 1);
        });
    }
};
