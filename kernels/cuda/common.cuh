// Indexing and memory access. The host refuses a tensor of 2^31 elements, so an index is a u32.
#pragma once

using u32 = unsigned int;
using u64 = unsigned long long;

constexpr u32 WARP = 32;
constexpr u32 THREADS = 256;

// The host launches no larger block.
#define KERNEL extern "C" __global__ __launch_bounds__(THREADS) void
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

INLINE u32 thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
INLINE u32 warp_index() { return blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP; }
INLINE u32 lane_index() { return threadIdx.x % WARP; }

// Divides a number below 2^31 with one multiplication.
struct Divisor {
    u32 value, magic, shift;
};

INLINE u32 operator/(u32 n, Divisor by) { return (__umulhi(n, by.magic) + n) >> by.shift; }
INLINE u32 operator%(u32 n, Divisor by) { return n - n / by * by.value; }

// Neighbouring elements that move in one access.
template <int N> struct alignas(4 * N) Pack {
    float at[N];
};
using Quad = Pack<4>;

INLINE bool aligned(const float* address) { return (u64)address % sizeof(Quad) == 0; }

// The loads are volatile so that the compiler leaves a batch of them in flight together.
INLINE void load(Pack<1>& to, const float* from) {
    asm volatile("ld.global.nc.f32 %0, [%1];" : "=f"(to.at[0]) : "l"(__cvta_generic_to_global(from)));
}

INLINE void load(Quad& to, const float* from) {
    asm volatile("ld.global.nc.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(to.at[0]), "=f"(to.at[1]), "=f"(to.at[2]), "=f"(to.at[3])
                 : "l"(__cvta_generic_to_global(from)));
}

// A predicate, where the compiler would branch.
INLINE float load_or_zero(const float* from, bool real) {
    float value = 0.0f;
    asm volatile("{ .reg .pred real; setp.ne.u32 real, %2, 0; @real ld.global.nc.f32 %0, [%1]; }"
                 : "+f"(value)
                 : "l"(__cvta_generic_to_global(from)), "r"((u32)real));
    return value;
}

INLINE void store(float* to, Pack<1> from) { *to = from.at[0]; }

// The compiler cannot tell that a pointer which was read from a table is to global memory.
INLINE void store_global(float* to, float value) {
    asm volatile("st.global.f32 [%0], %1;" ::"l"(__cvta_generic_to_global(to)), "f"(value));
}

INLINE void store(float* to, Quad from) {
    asm volatile("st.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(to)),
                 "f"(from.at[0]), "f"(from.at[1]), "f"(from.at[2]), "f"(from.at[3]));
}

// A thread's four elements of tensors of `len`. A slice may be unaligned, and `len` need not be a multiple of
// four.
struct Four {
    u32 first, len;

    INLINE bool exists() const { return first < len; }

    // Past the end, the last element is read again.
    INLINE u32 index(int i) const { return min(first + i, len - 1); }

    INLINE Quad read(const float* tensor) const {
        Quad quad;
        if (first + 4 <= len && aligned(tensor)) {
            load(quad, tensor + first);
        } else {
            UNROLL for (int i = 0; i < 4; i++) quad.at[i] = __ldg(tensor + index(i));
        }
        return quad;
    }

    // An output is a whole allocation, and so aligned.
    INLINE void write(float* tensor, Quad quad) const {
        if (first + 4 <= len) {
            store(tensor + first, quad);
        } else {
            UNROLL for (int i = 0; i < 3; i++) {
                if (first + i < len) store_global(tensor + first + i, quad.at[i]);
            }
        }
    }

    // Writes `element(i, of_plane(plane))`, and asks about each plane once.
    template <class OfPlane, class Element>
    INLINE void write_by_plane(float* tensor, Divisor size, OfPlane of_plane, Element element) const {
        u32 plane = first / size;
        auto known = of_plane(plane);
        Quad quad;
        UNROLL for (int i = 0; i < 4; i++) {
            if (i > 0 && index(i) / size != plane) known = of_plane(++plane);
            quad.at[i] = element(i, known);
        }
        write(tensor, quad);
    }
};

INLINE Four own_four(u32 len) { return {4 * thread_index(), len}; }
