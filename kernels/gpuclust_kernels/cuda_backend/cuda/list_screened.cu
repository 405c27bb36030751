#include "tile.cuh"
#include "measure.cuh"

// Replace each query's list by the filter's candidates, with a thread for each place. No other
// row's reach is below the query's `rests`. A measured value may have lost `underflow`.
KERNEL list_screened(const real* cells, const real*, const real* parameters,
                     const int64* block_ends, const int64* queries, int64 n_queries,
                     const int64* targets, const int* screened, const float* bounds, double unit,
                     double underflow, double* distances, int* lists, int64 width, double* rests) {
    const int64 entry = thread_in_grid() / width, place = thread_in_grid() % width;
    if (entry >= n_queries) return;
    const int64 query = queries[entry], slot = query * width + place;
    if (place == 0) {
        const double value = fmax(bounds[entry * (LENGTH + 1) + LENGTH] / unit - underflow, 0.0);
        rests[query] = SQUARED ? sqrt(value) : value;
    }
    const int candidate = place < LENGTH ? screened[entry * LENGTH + place] : GONE;
    const int64 other = candidate == GONE ? GONE : targets[candidate];
    lists[slot] = other;
    if (other == GONE) return;
    distances[slot] = measure_pair({{cells}, {cells}, parameters, block_ends}, query, other);
}
