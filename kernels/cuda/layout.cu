// Kernels that move elements, as src/portable/layout.rs defines them.
#include "jobs.cuh"
#include "math.cuh"
#include "view.cuh"

KERNEL strided_copy(const float* x, float* y, View view, u32 len) {
    Four own = own_four(len);
    if (own.exists()) own.write(y, view.read(x, own));
}

// `part` is null for zeros. `gap` is the width of all the other parts.
struct JoinJob {
    Span span;
    const float* part;
    float* first_column;
    Divisor width;
    u32 gap;
};

KERNEL join(JoinJob alone, const JoinJob* table, u32 count) {
    auto [span, part, first_column, width, gap] = own_job(alone, table, count);
    Four own = span.own();
    if (!own.exists()) return;
    Quad values = part ? own.read(part) : Quad{};
    UNROLL for (int i = 0; i < 4; i++) {
        u32 index = own.first + i;
        if (index < own.len) store_global(first_column + index + index / width * gap, values.at[i]);
    }
}

// Mirrors `Sizes` in src/cuda/layout.rs.
struct Lookup {
    Divisor outer, size, count, inner;
};

KERNEL take(const float* __restrict__ x, const float* __restrict__ indices, float* y, Lookup lookup, u32 len) {
    Four own = own_four(len);
    if (!own.exists()) return;
    struct Row {
        bool exists;
        u32 shift;
    };
    auto source = [&](u32 taken) {
        u32 table = taken / lookup.count, size = lookup.size.value;
        u32 row = index_below(indices[table / lookup.outer * lookup.count.value + taken % lookup.count], size);
        return Row{row < size, (table * size + row - taken) * lookup.inner.value};
    };
    own.write_by_plane(y, lookup.inner, source, [&](int i, Row row) {
        return row.exists ? x[own.index(i) + row.shift] : not_a_number();
    });
}

// Lists the places that name each row, in order. A batch has `size + count` links: each row's first place, and
// then each place's next one. A list ends with `count`.
KERNEL link_places(const float* __restrict__ indices, u32* links, Divisor in_batch, u32 size, u32 len) {
    u32 index = thread_index();
    if (index >= len) return;
    u32 count = in_batch.value - size, row = index % in_batch, place = 0;
    indices += index / in_batch * count;
    if (row >= size) {
        place = row - size + 1;
        row = index_below(indices[place - 1], size);
    }
    ROLLED while (place < count && index_below(indices[place], size) != row) place++;
    links[index] = place;
}

// Each element follows its row's list, so no two threads add to one element.
KERNEL take_backward(const float* __restrict__ dy, const u32* __restrict__ links, float* dx, Lookup lookup, u32 len) {
    u32 index = thread_index();
    if (index >= len) return;
    u32 size = lookup.size.value, count = lookup.count.value, inner = lookup.inner.value;
    u32 row = index / lookup.inner, table = row / lookup.size;
    links += table / lookup.outer * (size + count);
    dy += table * count * inner + index % lookup.inner;
    float sum = 0.0f;
    ROLLED for (u32 place = links[row % lookup.size]; place < count; place = links[size + place]) {
        sum += dy[place * inner];
    }
    dx[index] = sum;
}
