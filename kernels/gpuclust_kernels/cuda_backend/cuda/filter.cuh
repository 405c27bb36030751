// Rounded points, and the lower bound on a pair of them. filtering.py proves it.

struct alignas(16) Four {
    float at[4];
};

// A point's numbers beside its coordinates. `base` is its own term in a bound on a squared
// distance, and `error` is how much that term gives up for rounding. If FLOORED, `mobility` is the
// negative of a floor under the point's bounds, so that here too a higher one only lowers them.
struct alignas(16) PointTerms {
    float base, mobility;
    int tag;
    float error;
};

// `total` is two points' product if they are HALVES, and otherwise their squared distance.
DEVICE float bound_without_query(float total, const PointTerms& target) {
    return HALVES ? fma(total, -2.0f, target.base) : total + target.base;
}

DEVICE float lower_bound(float total, const PointTerms& query, const PointTerms& target) {
    const float bound = bound_without_query(total, target) + query.base;
    if (FLOORED) return fmax(bound, -fmin(query.mobility, target.mobility));
    return WEIGHED ? rough_value(bound, query.mobility, target.mobility, 0, 0) : bound;
}

constexpr int BATCH = 8;  // A thread's targets that are tested against a bound together.

// The tiles from `first` to `stop` of some points.
struct TargetTiles {
    const void* points;
    const float* terms;
    int n_points, first, stop;
};

// Stands in for the targets that a last tile lacks.
DEVICE PointTerms no_target() { return {float(infinity()), 1, GONE, 0}; }
