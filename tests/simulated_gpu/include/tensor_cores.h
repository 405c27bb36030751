// The host's versions of gpuclust's wrappers of inline PTX.
#pragma once

namespace simulated {

// A thread's four cells of a product are worked out side by side.
using Floats = float __attribute__((vector_size(16)));
using Ints = int __attribute__((vector_size(16)));
using Halves = short __attribute__((vector_size(16)));

inline Floats widened(unsigned int low, unsigned int high) {
    return __builtin_ia32_vcvtph2ps(Halves(Ints{int(low), int(high), 0, 0}));
}

// Sum as badly as a tensor core may: cut every term to the 24 bits of the largest, and the sum too.
// Cutting downwards makes two points seem as far apart as it can.
inline Floats cut_sum(const Floats (&terms)[17]) {
    constexpr int EXPONENT = 0x7F800000, ONE = 127 << 23;
    Ints top = Ints{} + (27 << 23), steps = {};
#pragma GCC unroll 17
    for (const Floats& term : terms) top = __builtin_ia32_pmaxsd128(top, Ints(term) & EXPONENT);
    const Ints step = top - (23 << 23);
#pragma GCC unroll 17
    for (const Floats& term : terms) {
        steps += __builtin_ia32_cvtps2dq(__builtin_ia32_roundps(term * Floats(2 * ONE - step), 1));
    }
    const Floats nearest = __builtin_ia32_cvtdq2ps(steps);
    const Ints is_above = __builtin_ia32_cvtps2dq(nearest) > steps;
    return Floats(Ints(nearest) + (steps < 0 ? -is_above : is_above)) * Floats(step);
}

struct Copies {
    void* to[8];
    const void* from[8];
    unsigned int count;
};

// A plain static array would count as the block's shared memory.
inline Copies& copies_of_thread() {
    static __thread Copies all[1024];
    return all[thread_in_block];
}

}  // namespace simulated

// mma.m16n8k16. The four lanes of group g hold rows g and g + 8 of A and of C, and column g of B.
inline void multiply_tiles(float (&c)[4], unsigned int a0, unsigned int a1, unsigned int a2,
                           unsigned int a3, unsigned int b0, unsigned int b1) {
    using namespace simulated;
    struct Fragments {
        Floats upper, lower, column;
    };
    const Fragments* all = across_warp(Fragments{widened(a0, a2), widened(a1, a3), widened(b0, b1)});
    const Fragments *a = all + lane() / 4 * 4, *left = all + lane() % 4 * 8, *right = left + 4;
    Floats terms[17];
#pragma GCC unroll 16
    for (int k = 0; k < 16; ++k) {
        const Ints rows = {k % 4, k % 4, k % 4 + 4, k % 4 + 4}, columns = {k % 4, k % 4 + 4, k % 4, k % 4 + 4};
        terms[k] = __builtin_shuffle(a[k / 4].upper, a[k / 4].lower, rows) *
                   __builtin_shuffle(left[k / 4].column, right[k / 4].column, columns);
    }
    terms[16] = Floats{c[0], c[1], c[2], c[3]};
    const Floats sums = cut_sum(terms);
    for (int cell = 0; cell < 4; ++cell) c[cell] = sums[cell];
}

// A copy arrives only when its thread waits for it. Until then its place holds garbage.
inline void start_copy(void* to, const void* from) {
    if (((size_t)to | (size_t)from) % 16) fail_kernel("cp.async needs addresses that 16 divides");
    *(uint4*)to = {0xC1C1C1C1, 0xC1C1C1C1, 0xC1C1C1C1, 0xC1C1C1C1};
    simulated::Copies& own = simulated::copies_of_thread();
    own.to[own.count] = to, own.from[own.count++] = from;
}

inline void finish_copies() {
    for (simulated::Copies& own = simulated::copies_of_thread(); own.count; --own.count) {
        *(uint4*)own.to[own.count - 1] = *(const uint4*)own.from[own.count - 1];
    }
}
