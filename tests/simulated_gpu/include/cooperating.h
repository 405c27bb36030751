// Barriers, warp intrinsics and atomics.
#pragma once

constexpr int warpSize = 32;

namespace simulated {

inline int lane() { return thread_in_block % warpSize; }

// Every lane in the mask publishes a value, and gets all 32, by lane. Those of other lanes are
// garbage. They can be read until the thread's next barrier or warp intrinsic.
template <class T> const T* across_warp(const T& value, unsigned int mask = ~0u) {
    static_assert(sizeof(T) <= MOST_PUBLISHED_BYTES);
    return static_cast<const T*>(meet_warp(mask, &value, sizeof(T)).values);
}

// A source beyond the lane's own group of `width` gives the lane its own value.
template <class T> T shuffle(unsigned int mask, T value, int source, int width) {
    const bool is_in_group = source >= 0 && source / width == lane() / width;
    return across_warp(value, mask)[is_in_group ? source : lane()];
}

}  // namespace simulated

inline void __syncthreads() { meet_block(false); }
inline int __syncthreads_count(int vote) { return meet_block(vote); }
inline int __syncthreads_or(int vote) { return meet_block(vote) > 0; }
inline int __syncthreads_and(int vote) { return meet_block(!vote) == 0; }
inline void __syncwarp(unsigned int mask = ~0u) { meet_warp(mask, nullptr, 0); }
inline void __threadfence() { note_fence(); }
inline void __threadfence_block() {}

template <class T> T __shfl_sync(unsigned int mask, T value, int source, int width = warpSize) {
    const int first = simulated::lane() & -width;
    return simulated::shuffle(mask, value, first + (source & (width - 1)), width);
}
template <class T> T __shfl_up_sync(unsigned int mask, T value, int by, int width = warpSize) {
    return simulated::shuffle(mask, value, simulated::lane() - by, width);
}
template <class T> T __shfl_down_sync(unsigned int mask, T value, int by, int width = warpSize) {
    return simulated::shuffle(mask, value, simulated::lane() + by, width);
}
template <class T> T __shfl_xor_sync(unsigned int mask, T value, int bits, int width = warpSize) {
    const int source = simulated::lane() ^ bits;  // Unlike the others, it may read earlier groups.
    return simulated::shuffle(mask, value, source, source < simulated::lane() ? warpSize : width);
}

inline unsigned int __ballot_sync(unsigned int mask, bool vote) {
    const Published votes = meet_warp(mask, &vote, 1);
    unsigned int ballot = 0;
    for (int lane = 0; lane < warpSize; ++lane)
        ballot |= (static_cast<const unsigned char*>(votes.values)[lane] & 1u) << lane;
    return ballot & votes.lanes;
}
inline int __any_sync(unsigned int mask, bool vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned int mask, bool vote) { return __ballot_sync(mask, !vote) == 0; }

// One thread runs at a time, so plain code is atomic. `volatile` tells sanitizing.cpp that it is.
#define ATOMIC(name, result)                                  \
    template <class T, class U> T name(T* address, U given) { \
        const T old = *(volatile T*)address, value = given;   \
        *(volatile T*)address = result;                       \
        return old;                                           \
    }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicMin, value < old ? value : old)
ATOMIC(atomicMax, value > old ? value : old)
ATOMIC(atomicAnd, old & value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicXor, old ^ value)
ATOMIC(atomicExch, value)
#undef ATOMIC

template <class T, class U, class V> T atomicCAS(T* address, U expected, V value) {
    const T old = *(volatile T*)address;
    return old == T(expected) ? atomicExch(address, value) : old;
}
