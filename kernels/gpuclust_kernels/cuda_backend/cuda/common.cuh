// Every kernel starts with this, followed by the code that templates.py generates for it.
// Grids and blocks have one dimension, and scalar arguments have 64 bits.

using int64 = long long;

constexpr int WARP = 32;
constexpr unsigned int WHOLE_WARP = ~0u;

#define DEVICE __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
// Asking for one resident block stops the assembler from spilling registers to fit more.
#define KERNEL RESIDENT_KERNEL(1)
#define RESIDENT_KERNEL(blocks) extern "C" __global__ void __launch_bounds__(THREADS, blocks)

DEVICE double infinity() { return __longlong_as_double(0x7FF0000000000000LL); }
DEVICE float infinite() { return __int_as_float(0x7F800000); }
DEVICE double not_a_number() { return __longlong_as_double(0x7FF8000000000000LL); }

// Packed bits travel in the cells of floats.
DEVICE unsigned int as_word(float cell) { return __float_as_uint(cell); }
DEVICE unsigned long long as_word(double cell) { return __double_as_longlong(cell); }
DEVICE int popcount(unsigned int word) { return __popc(word); }
DEVICE int popcount(unsigned long long word) { return __popcll(word); }

DEVICE int64 lesser(int64 a, int64 b) { return a < b ? a : b; }
DEVICE int64 groups_of(int64 count, int64 size) { return (count + size - 1) / size; }
DEVICE int64 thread_in_grid() { return int64(blockIdx.x) * blockDim.x + threadIdx.x; }

// These combine the values of each WIDTH consecutive threads. A whole warp must call them.
template <int WIDTH>
DEVICE int least_of_lanes(int own) {
    UNROLLED for (int distance = WIDTH / 2; distance; distance /= 2) {
        own = min(own, __shfl_xor_sync(WHOLE_WARP, own, distance));
    }
    return own;
}

template <class Number>
DEVICE Number of_other_lane(Number own, int distance) {
    return __shfl_xor_sync(WHOLE_WARP, own, distance);
}

template <int WIDTH, class Number>
DEVICE Number sum_of_lanes(Number own) {
    UNROLLED for (int distance = WIDTH / 2; distance; distance /= 2) {
        own += of_other_lane(own, distance);
    }
    return own;
}

// A null list stands for 0, 1, 2, ...
DEVICE int64 listed(const int64* positions, int64 index) {
    return positions ? positions[index] : index;
}

// Whether a search from a query with the tag `own` may return a target.
template <class Tag>
DEVICE bool is_eligible(Tag tag, Tag own, bool lower_only) {
    return lower_only ? tag < own : tag != own;
}
