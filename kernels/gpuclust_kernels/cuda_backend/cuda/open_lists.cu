#include "filter.cuh"
#include "lowest.cuh"

// Start each query's list from a screen against the points from `first_target` on. Candidates that
// are queries themselves are left out, as they will be offered again.
KERNEL open_lists(const int* candidates, const float* bounds, int64 n_queries, int64 first_target,
                  Entry* lists, float* terms) {
    const int64 query = thread_in_grid();
    if (query >= n_queries) return;
    const float limit = bounds[query * (LENGTH + 1) + LENGTH];
    Entry list[LENGTH + 1];
    UNROLLED for (int rank = 0; rank <= LENGTH; ++rank) list[rank] = entry_of(limit, GONE);
    for (int place = 0; place < LENGTH; ++place) {
        const int candidate = candidates[query * LENGTH + place];
        if (candidate == GONE || first_target + candidate < n_queries) continue;
        Entry entry = entry_of(bounds[query * (LENGTH + 1) + place], first_target + candidate);
        UNROLLED for (int rank = 0; rank < LENGTH; ++rank) {
            const Entry former = list[rank];
            if (former > entry) list[rank] = entry, entry = former;
        }
    }
    UNROLLED for (int rank = 0; rank <= LENGTH; ++rank) {
        lists[query * (LENGTH + 1) + rank] = list[rank];
    }
    set_limit(((PointTerms*)terms)[query], limit);
}
