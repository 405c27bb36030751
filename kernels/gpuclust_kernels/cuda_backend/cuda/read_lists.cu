#include "filter.cuh"
#include "lowest.cuh"

// Write each query's list as a row of `Screened`, and lower its limit for the next step.
KERNEL read_lists(int* candidates, float* bounds, int64 n_queries, const Entry* lists,
                  float* terms) {
    const int64 slot = thread_in_grid(), query = slot / (LENGTH + 1), rank = slot % (LENGTH + 1);
    if (query >= n_queries) return;
    const float bound = bounds[slot] = bound_in(lists[slot]);
    if (rank < LENGTH) {
        candidates[query * LENGTH + rank] = int(lists[slot]);
    } else {
        set_limit(((PointTerms*)terms)[query], bound);
    }
}
