#include "common.cuh"
#include "generated.cuh"
#include "filter.cuh"
#include "boxes.cuh"

constexpr double BEYOND_CAP = 1.01;  // So that a floor at the limit is clearly above the cap.
constexpr double LEAST_LIMIT = 1e-30;

// Limit each query's search to the floor that its neighbours in the spatial order would give it,
// and to its tag's cap. `entries` are the queries' places in that order. Any limit is safe.
KERNEL guess_limits(const float* points, const float* all_traits, int64 width, const int64* tags,
                    const int64* order, int64 n_points, const int64* entries, int64 n_queries,
                    const int64* caps, int64 squared, const double* unit, float* limits) {
    if (thread_in_grid() >= n_queries) return;
    const int64 entry = entries[thread_in_grid()], query = order[entry], tag = tags[query];
    const Traits* traits = (const Traits*)all_traits;
    const Place place = place_of(points, width, query);

    const double cap = caps ? __longlong_as_double(caps[tag] << KEY_SHIFT) : infinity();
    float lowest[LENGTH + 1];
    UNROLLED for (int rank = 0; rank <= LENGTH; ++rank) {
        lowest[rank] = (squared ? cap * cap : cap) * *unit * BEYOND_CAP + LEAST_LIMIT;
    }
    const int64 first = entry - lesser(entry, TILE_SIDE / 2);
    for (int64 other = first; other < lesser(first + TILE_SIDE, n_points); ++other) {
        const int64 target = order[other];
        if (tags[target] == tag) continue;
        const Place there = place_of(points, width, target);
        float bound = lower_bound(gap_to_box(place, there, there), traits[query], traits[target]);
        UNROLLED for (int rank = 0; rank <= LENGTH; ++rank) {
            const float higher = fmax(lowest[rank], bound);
            lowest[rank] = fmin(lowest[rank], bound), bound = higher;
        }
    }
    limits[thread_in_grid()] = lowest[LENGTH];
}
