// Cross-entropy, as src/portable/loss.rs defines it. A warp takes a sample.
#include "math.cuh"
#include "tree.cuh"

struct Logit {
    float value;
    u32 index;

    // A total order, so any tree finds the same best: the first NaN, else the first of the largest.
    INLINE bool beats(Logit other) const {
        if (is_nan(value) != is_nan(other.value)) return is_nan(value);
        return value > other.value || (!(value < other.value) && index < other.index);
    }
};

INLINE Logit best_of(const float* __restrict__ row, u32 classes) {
    Logit best{row[0], 0};
    ROLLED for (u32 index = lane_index(); index < classes; index += WARP) {
        Logit next{row[index], index};
        if (next.beats(best)) best = next;
    }
    ROLLED for (u32 distance = 1; distance < WARP; distance *= 2) {
        u32 partner = lane_index() ^ distance;
        Logit other{from_lane(best.value, partner), from_lane(best.index, partner)};
        if (other.beats(best)) best = other;
    }
    return best;
}

KERNEL cross_entropy(const float* __restrict__ logits, const float* labels, const float* weights,
                     float* losses, float* hits, float* __restrict__ gradient, u32 samples, u32 classes) {
    u32 sample = warp_index();
    if (sample >= samples) return;
    const float* row = logits + sample * classes;
    Logit best = best_of(row, classes);
    auto power = [&](u32 index) { return exact_exp(row[index] - best.value); };
    float total = row_sum(classes, power);
    u32 label = index_below(labels[sample], classes);
    float weight = label < classes ? weights[sample] : not_a_number();
    ROLLED for (u32 index = lane_index(); index < classes; index += WARP) {
        gradient[sample * classes + index] = (power(index) / total - (index == label ? 1.0f : 0.0f)) * weight;
    }
    if (lane_index() == 0) {
        losses[sample] = label < classes ? exact_ln(total) - (row[label] - best.value) : not_a_number();
        hits[sample] = best.index == label ? 1.0f : 0.0f;
    }
}
