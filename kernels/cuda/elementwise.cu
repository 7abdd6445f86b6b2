// Element-wise kernels. Each thread takes four.
#include "jobs.cuh"
#include "map.cuh"
#include "view.cuh"

// `second` is null for a function of one input.
struct MapJob {
    Span span;
    const float *first, *second;
    float* output;
    Function function;
};

KERNEL map(MapJob alone, const MapJob* table, u32 count) {
    auto [span, first, second, output, function] = own_job(alone, table, count);
    Four own = span.own();
    if (!own.exists()) return;
    Quad a = own.read(first);
    own.write(output, second ? function.of_two(a, own.read(second)) : function.of_one(a));
}

KERNEL broadcast(const float* a, const float* b, float* output, View of_a, View of_b, Function function, u32 len) {
    Four own = own_four(len);
    if (own.exists()) own.write(output, function.of_two(of_a.read(a, own), of_b.read(b, own)));
}

enum Method : u32 { SGD, MOMENTUM, RMS_PROP, ADAM, ADAMAX };

// Mirrors `Step` in src/cuda/elementwise.rs. The formulas are those of src/kernel/update.rs.
struct Step {
    Method method;
    // Nesterov momentum, centered RMSprop, or AMSGrad.
    u32 variant;
    float rate, weight_decay, shrink, momentum, gain1, beta2, gain2, correction, eps;

    INLINE float direction(float g, float& first, float& second, float& third) const {
        switch (method) {
        case MOMENTUM:
            first = first * momentum + g * gain1;
            return variant ? g + first * momentum : first;
        case RMS_PROP: {
            first = first * beta2 + g * gain2 * g;
            if (variant) second += (g - second) * gain2;
            float scaled = g / (__fsqrt_rn(variant ? first - second * second : first) + eps);
            if (momentum == 0.0f) return scaled;
            if (variant) return third = third * momentum + scaled;
            return second = second * momentum + scaled;
        }
        case ADAM:
            first += (g - first) * gain1;
            second = second * beta2 + g * gain2 * g;
            third = variant ? larger(third, second) : second;
            return first / (__fsqrt_rn(third) / correction + eps);
        case ADAMAX:
            first += (g - first) * gain1;
            second = larger(second * beta2, fabsf(g) + eps);
            return first / second;
        default:
            return g;
        }
    }
};

// The slots that a method lacks are null.
struct UpdateJob {
    Span span;
    const float *parameter, *gradient, *slot0, *slot1, *slot2;
    float *new_parameter, *new_slot0, *new_slot1, *new_slot2;
    Step step;
};

KERNEL update(UpdateJob alone, const UpdateJob* table, u32 count) {
    auto [span, parameter, gradient, slot0, slot1, slot2, new_parameter, new_slot0, new_slot1, new_slot2,
          step] = own_job(alone, table, count);
    Four own = span.own();
    if (!own.exists()) return;
    auto read = [&](const float* slot) { return slot ? own.read(slot) : Quad{}; };
    Quad p = own.read(parameter), g = own.read(gradient);
    Quad first = read(slot0), second = read(slot1), third = read(slot2);
    UNROLL for (int i = 0; i < 4; i++) {
        if (step.weight_decay != 0.0f) g.at[i] += p.at[i] * step.weight_decay;
        float direction = step.direction(g.at[i], first.at[i], second.at[i], third.at[i]);
        p.at[i] = p.at[i] * step.shrink - direction * step.rate;
    }
    own.write(new_parameter, p);
    if (slot0) own.write(new_slot0, first);
    if (slot1) own.write(new_slot1, second);
    if (slot2) own.write(new_slot2, third);
}

struct PackJob {
    Span span;
    const float* tensor;
    float* place;
};

// Copies tensors into a bucket, where each has an aligned place that is filled up to a whole four.
KERNEL pack(PackJob alone, const PackJob* table, u32 count) {
    auto [span, tensor, place] = own_job(alone, table, count);
    Four own = span.own();
    if (own.exists()) store(place + own.first, own.read(tensor));
}

KERNEL gather(const float* table, float* output, const u32* rows, Divisor width, u32 len) {
    Four own = own_four(len);
    if (!own.exists()) return;
    auto shift = [&](u32 row) { return (rows[row] - row) * width.value; };
    if (width.value % 4 == 0) {
        Four source{own.first + shift(own.first / width), 0x80000000};
        own.write(output, source.read(table));
    } else {
        own.write_by_plane(output, width, shift, [&](int i, u32 by) { return table[own.index(i) + by]; });
    }
}

KERNEL spread(const float* values, float* output, Divisor size, u32 len) {
    Four own = own_four(len);
    if (!own.exists()) return;
    auto of_plane = [&](u32 plane) { return values[plane]; };
    own.write_by_plane(output, size, of_plane, [](int, float value) { return value; });
}

KERNEL scale_planes(const float* planes, const float* factors, float* output, Divisor size, u32 len) {
    Four own = own_four(len);
    if (!own.exists()) return;
    Quad values = own.read(planes);
    auto of_plane = [&](u32 plane) { return factors[plane]; };
    own.write_by_plane(output, size, of_plane, [&](int i, float by) { return values.at[i] * by; });
}
