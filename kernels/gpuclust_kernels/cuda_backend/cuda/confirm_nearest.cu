#include "common.cuh"
#include "generated.cuh"
#include "tile.cuh"
#include "measure.cuh"
#include "ties.cuh"

// Measure each query's candidates until a bound rules out the rest. The partner is GONE if the
// floor leaves room for a nearer target.
KERNEL confirm_nearest(const real* query_cells, const real* target_cells, const real* parameters,
                       const int64* block_ends, int64 n_queries, const int* candidates,
                       const float* bounds, const double* unit, double* heights, int64* partners) {
    const int64 query = thread_in_grid();
    if (query >= n_queries) return;

    const Features features = {{query_cells}, {target_cells}, parameters, block_ends};
    candidates += query * LENGTH, bounds += query * (LENGTH + 1);
    Neighbour best = {infinity(), GONE};
    double reach = infinity();
    for (int rank = 0; rank < LENGTH && candidates[rank] != GONE && bounds[rank] <= reach; ++rank) {
        const Neighbour found = {measure_pair(features, query, candidates[rank]), candidates[rank]};
        if (found.precedes(best)) best = found;
        reach = (SQUARED ? best.height * best.height : best.height) * *unit;
    }
    heights[query] = best.height;
    partners[query] = reach < bounds[LENGTH] ? best.partner : GONE;
}
