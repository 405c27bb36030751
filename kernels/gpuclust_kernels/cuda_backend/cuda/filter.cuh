// What the kernels of the float32 filter share. filtering.py states the bound.

struct alignas(16) Four {
    float at[4];
};

// A point's numbers beside its coordinates. `base` is its own term in a bound on a squared gap.
struct alignas(16) Traits {
    float base, mobility, spread, unused;
};

// `total` is two points' product, or their squared gap, as summed in float32.
DEVICE float lower_bound(float total, const Traits& a, const Traits& b) {
    const float gap = fma(total, BY_PRODUCTS ? -2.0f : 1.0f, a.base + b.base);
    return WEIGHED ? rough_value(gap, a.mobility, b.mobility, a.spread, b.spread) : gap;
}

// The two lowest bounds that one of a query's LANES threads has met, and a floor under the rest.
struct Draft {
    float first, second, floor;
    int first_target, second_target;

    DEVICE void offer(float bound, int target) {
        floor = fmin(floor, fmax(bound, second));
        second_target = bound < first ? first_target : bound < second ? target : second_target;
        second = fmin(second, fmax(bound, first));
        first_target = bound < first ? target : first_target;
        first = fmin(first, bound);
    }
};

DEVICE Draft empty_draft(float floor) {
    return {float(infinity()), float(infinity()), floor, GONE, GONE};
}

DEVICE int64 draft_slot(int64 query, int64 share, int64 n_shares) {
    return (query * n_shares + share) * LANES + threadIdx.x % LANES;
}
