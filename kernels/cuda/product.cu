// A matrix product whose operands are read in place, which is every convolution and gradient of one.
//
// Each result is one chain of fused multiply-adds over the terms in their order, as in
// src/portable/conv.rs, so the tiling changes no bit. Indices wrap, and may step backwards.
#include "common.cuh"

// These mirror the structures in src/cuda/product.rs, which explains the fields.
struct Digits {
    u32 outer, middle, inner;

    INLINE u32 dot(Digits steps) const {
        return outer * steps.outer + middle * steps.middle + inner * steps.inner;
    }
};

struct Axis {
    u32 len;
    Divisor middle, inner;

    INLINE Digits digits(u32 index) const {
        return {index / inner / middle, index / inner % middle, index % inner};
    }
};

struct Strides {
    u32 group, row;
    Digits column, term;
};

struct Bound {
    u32 column, term, len;
};

struct Origins {
    u32 left, right, output, y, x;
};

struct Phase {
    u32 first;
    Axis columns, terms;
    Origins origins;
};

constexpr int PHASES = 4;

struct Product {
    u32 groups, rows;
    Phase phases[PHASES];
    Strides left, right, output;
    Bound y, x;
    u32 span, chunk, chunks, results;
    u32 left_by_term, right_by_term;

    // The phase of a block or thread. An array index that is not a constant would need local memory.
    INLINE Phase phase(u32 index) const {
        Phase found = phases[0];
        UNROLL for (int i = 1; i < PHASES; i++) {
            if (index >= phases[i].first) found = phases[i];
        }
        return found;
    }
};

// Where a column, or a term, moves the element read from the right operand.
struct Place {
    u32 index, y, x;
};

// One leaf of one group's product, in one phase.
struct Task {
    const Product& p;
    const Phase& phase;
    u32 group, leaf, begin, end;

    INLINE Task(const Product& p, const Phase& phase, u32 index)
        : p(p), phase(phase), group(index % p.groups), leaf(index / p.groups) {
        u32 block = leaf / p.chunks * p.span;
        begin = block + leaf % p.chunks * p.chunk;
        end = min(min(begin + p.chunk, block + p.span), phase.terms.len);
    }

    INLINE u32 left_row(u32 row) const { return phase.origins.left + group * p.left.group + row * p.left.row; }

    INLINE Place column(u32 index) const {
        Digits at = phase.columns.digits(index);
        return {phase.origins.right + group * p.right.group + at.dot(p.right.column),
                phase.origins.y + at.middle * p.y.column, phase.origins.x + at.inner * p.x.column};
    }

    INLINE Place term(u32 index) const {
        Digits at = phase.terms.digits(index);
        return {at.dot(p.right.term), at.middle * p.y.term, at.inner * p.x.term};
    }

    INLINE bool inside(Place column, Place term) const {
        return (column.y + term.y < p.y.len) & (column.x + term.x < p.x.len);
    }

    INLINE u32 left_term(u32 index) const { return phase.terms.digits(index).dot(p.left.term); }
    INLINE u32 output_column(u32 index) const { return phase.columns.digits(index).dot(p.output.column); }

    INLINE float* output_row(float* output, u32 row) const {
        return output + (u64)leaf * p.results + (phase.origins.output + group * p.output.group + row * p.output.row);
    }

    INLINE float bias(const float* biases, u32 row) const {
        return biases ? __ldg(biases + (group * p.rows + row)) : 0.0f;
    }
};

INLINE float finish(float chain, float bias) { return (chain + 0.0f) + bias; }

// A thread for each result: for depthwise and other products that would leave a tile nearly empty.
KERNEL product_direct(const float* left, const float* right, const float* biases, float* output,
                      Product p, u32 threads) {
    u32 index = thread_index();
    if (index >= threads) return;
    Phase phase = p.phase(index);
    index -= phase.first;
    u32 column = index % phase.columns.len, row = index / phase.columns.len % p.rows;
    Task task(p, phase, index / phase.columns.len / p.rows);
    Place place = task.column(column);
    u32 start = task.left_row(row);
    float chain = 0.0f;
    _Pragma("unroll 4") for (u32 k = task.begin; k < task.end; k++) {
        Place term = task.term(k);
        float b = task.inside(place, term) ? __ldg(right + (place.index + term.index)) : 0.0f;
        chain = __fmaf_rn(__ldg(left + (start + task.left_term(k))), b, chain);
    }
    task.output_row(output, row)[task.output_column(column)] = finish(chain, task.bias(biases, row));
}

// Which elements of a tile a thread fetches: of every 8 terms one, and of every `STEP` lines one.
// Neighbouring threads take whichever lie closer in memory.
template <int STEP> struct Fetcher {
    u32 term, line;

    INLINE Fetcher(bool by_term)
        : term(by_term ? threadIdx.x % 8 : threadIdx.x / STEP),
          line(by_term ? threadIdx.x / 8 : threadIdx.x % STEP) {}
};

// `DEPTH` terms of `LINES` rows or columns. The padding spreads neighbouring terms over the banks.
template <int LINES, int DEPTH> struct alignas(16) Tile {
    float at[DEPTH][LINES + 4];

    template <int STEP> INLINE void put(Fetcher<STEP> by, const float (&fetched)[DEPTH / 8][LINES / STEP]) {
        UNROLL for (int k = 0; k < DEPTH / 8; k++) {
            UNROLL for (int i = 0; i < LINES / STEP; i++) at[by.term + 8 * k][by.line + STEP * i] = fetched[k][i];
        }
    }

    // A thread multiplies up to four neighbouring lines of every 64.
    template <int COUNT> INLINE void get(float (&lines)[COUNT], int term, u32 first) const {
        if constexpr (COUNT == 1) {
            lines[0] = at[term][first];
        } else if constexpr (COUNT == 2) {
            float2 two = *(const float2*)&at[term][first];
            lines[0] = two.x, lines[1] = two.y;
        } else {
            UNROLL for (int i = 0; i < COUNT; i += 4) {
                float4 four = *(const float4*)&at[term][first + 16 * i];
                lines[i] = four.x, lines[i + 1] = four.y, lines[i + 2] = four.z, lines[i + 3] = four.w;
            }
        }
    }
};

// Writes a thread's results, four columns at once where they are neighbours in the output.
template <int HEIGHT, int WIDTH>
INLINE void write_results(const Task& task, const float (&chains)[HEIGHT][WIDTH], u32 first_row,
                          u32 first_column, const float* biases, float* output) {
    UNROLL for (int j = 0; j < WIDTH; j += 4) {
        u32 column = first_column + 16 * j, places[4];
        UNROLL for (int n = 0; n < 4; n++) places[n] = task.output_column(column + n);
        // The output's index grows with the column, so the ends tell whether there is a gap.
        bool together = column + 3 < task.phase.columns.len && places[3] == places[0] + 3;
        UNROLL for (int i = 0; i < HEIGHT; i++) {
            u32 row = first_row + i / 4 * 64 + i % 4;
            if (row >= task.p.rows) break;
            float *to = task.output_row(output, row), bias = task.bias(biases, row);
            Quad results;
            UNROLL for (int n = 0; n < 4; n++) results.at[n] = finish(chains[i][j + n], bias);
            if (together && aligned(to + places[0])) {
                store(to + places[0], results);
            } else {
                UNROLL for (int n = 0; n < 4; n++) {
                    if (column + n < task.phase.columns.len) to[places[n]] = results.at[n];
                }
            }
        }
    }
}

// A block for each tile of results, of which each thread has `HEIGHT` x `WIDTH`. The next terms are fetched
// while these are multiplied. Past the last term both operands are zero, and lines past the last are not written.
template <int ROWS, int COLUMNS, int DEPTH, int HEIGHT, int WIDTH>
INLINE void tiled(const float* left, const float* right, const float* biases, float* output, const Product& p) {
    constexpr int THREADS_ACROSS = COLUMNS / WIDTH, STEP = ROWS / HEIGHT * THREADS_ACROSS / 8;
    __shared__ Tile<ROWS, DEPTH> lefts[2];
    __shared__ Tile<COLUMNS, DEPTH> rights[2];
    Phase phase = p.phase(blockIdx.x);
    u32 block = blockIdx.x - phase.first;
    u32 down = (p.rows - 1) / ROWS + 1, across = (phase.columns.len - 1) / COLUMNS + 1;
    u32 top = block % down * ROWS, side = block / down % across * COLUMNS;
    Task task(p, phase, block / down / across);

    Fetcher<STEP> of_left(p.left_by_term), of_right(p.right_by_term);
    u32 row = top + of_left.line, row_start = task.left_row(row);
    // Shared, since the largest tile has no free registers.
    __shared__ Place columns[COLUMNS];
    if (threadIdx.x < COLUMNS) columns[threadIdx.x] = task.column(min(side + threadIdx.x, phase.columns.len - 1));
    __syncthreads();
    float next_left[DEPTH / 8][ROWS / STEP], next_right[DEPTH / 8][COLUMNS / STEP];
    auto fetch = [&](u32 first) {
        UNROLL for (int k = 0; k < DEPTH / 8; k++) {
            u32 left_k = first + 8 * k + of_left.term, right_k = first + 8 * k + of_right.term;
            u32 index = row_start + task.left_term(left_k);
            Place term = task.term(right_k);
            UNROLL for (int i = 0; i < ROWS / STEP; i++) {
                bool real = (left_k < task.end) & (row + STEP * i < p.rows);
                next_left[k][i] = load_or_zero(left + (index + STEP * i * p.left.row), real);
            }
            UNROLL for (int i = 0; i < COLUMNS / STEP; i++) {
                Place column = columns[of_right.line + STEP * i];
                bool real = (right_k < task.end) & task.inside(column, term);
                next_right[k][i] = load_or_zero(right + (column.index + term.index), real);
            }
        }
    };

    u32 own_row = threadIdx.x / THREADS_ACROSS * (HEIGHT < 4 ? HEIGHT : 4), own_column = threadIdx.x % THREADS_ACROSS * 4;
    float chains[HEIGHT][WIDTH] = {};
    fetch(task.begin);
    // One barrier a turn is enough: a tile is refilled two turns after it was filled.
    ROLLED for (u32 first = task.begin, turn = 0; first < task.end; first += DEPTH, turn ^= 1) {
        lefts[turn].put(of_left, next_left);
        rights[turn].put(of_right, next_right);
        fetch(first + DEPTH);
        __syncthreads();
        UNROLL for (int k = 0; k < DEPTH; k++) {
            float a[HEIGHT], b[WIDTH];
            lefts[turn].get(a, k, own_row);
            rights[turn].get(b, k, own_column);
            UNROLL for (int i = 0; i < HEIGHT; i++) {
                UNROLL for (int j = 0; j < WIDTH; j++) chains[i][j] = __fmaf_rn(a[i], b[j], chains[i][j]);
            }
        }
    }
    write_results(task, chains, top + own_row, side + own_column, biases, output);
}

// src/cuda/tiles.rs lists the same tiles. A multiprocessor has registers for 512 of their threads.
#define TILED(ROWS, COLUMNS, DEPTH, HEIGHT, WIDTH, BLOCK)                                        \
    extern "C" __global__ __launch_bounds__(BLOCK, 512 / BLOCK) void product_##ROWS##x##COLUMNS( \
        const float* left, const float* right, const float* biases, float* output, Product p) {  \
        static_assert(BLOCK * HEIGHT * WIDTH == ROWS * COLUMNS);                                 \
        tiled<ROWS, COLUMNS, DEPTH, HEIGHT, WIDTH>(left, right, biases, output, p);              \
    }
TILED(128, 128, 8, 8, 8, 256)
TILED(64, 128, 8, 4, 8, 256)
TILED(64, 64, 16, 4, 4, 256)
TILED(32, 64, 16, 4, 4, 128)
TILED(32, 32, 16, 2, 4, 128)
TILED(16, 16, 16, 1, 4, 64)

// Five levels of the weight gradient's tree: `[outer][count][width]` -> `[outer][joined][width]`.
// No leaf is -0, so a missing one may be added as +0.
KERNEL join_leaves(const float* leaves, float* output, u32 count, Divisor joined, Divisor width, u32 len) {
    constexpr u32 FAN = 32;
    u32 index = thread_index();
    if (index >= len) return;
    u32 outer = index / width / joined, first = index / width % joined * FAN;
    leaves += ((u64)outer * count + first) * width.value + index % width;
    float nodes[FAN];
    UNROLL for (u32 i = 0; i < FAN; i++) nodes[i] = load_or_zero(leaves + (u64)i * width.value, first + i < count);
    UNROLL for (u32 distance = 1; distance < FAN; distance *= 2) {
        UNROLL for (u32 i = 0; i < FAN; i += 2 * distance) nodes[i] += nodes[i + distance];
    }
    output[index] = nodes[0];
}
