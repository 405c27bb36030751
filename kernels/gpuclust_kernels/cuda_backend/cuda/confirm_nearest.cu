#include "tile.cuh"
#include "measure.cuh"
#include "ties.cuh"
#include "filter.cuh"

// Measure each listed query's candidates until a bound rules out the rest. A query is `unsure` if
// the last bound leaves room for a nearer target.
//
// Given terms, a first candidate that the bounds alone show to be nearest is not measured, and its
// height is an upper bound. filtering.py has `most_length`, and rounded_rows.py has `underflow`.
KERNEL confirm_nearest(const real* query_cells, const real* target_cells, const real* parameters,
                       const int64* block_ends, const int64* queries, int64 n_queries,
                       const int* candidates, const float* bounds, double unit, double most_length,
                       const float* query_terms, const float* target_terms, double underflow,
                       double* heights, int64* partners, bool* unsure) {
    const int64 entry = thread_in_grid();
    if (entry >= n_queries) return;

    const int64 query = listed(queries, entry);
    candidates += entry * LENGTH, bounds += entry * (LENGTH + 1);
    if (query_terms && candidates[0] != GONE) {
        const float errors = ((const PointTerms*)query_terms)[query].error +
                             ((const PointTerms*)target_terms)[candidates[0]].error;
        const double most = sqrt(bounds[0] + 2 * errors) * most_length + underflow;
        if (most * most * unit < fmin(bounds[1], bounds[LENGTH])) {
            heights[entry] = most, partners[entry] = candidates[0], unsure[entry] = false;
            return;
        }
    }
    const Features features = {{query_cells}, {target_cells}, parameters, block_ends};
    Neighbour best = {infinity(), GONE};
    double limit = infinity();
    for (int rank = 0; rank < LENGTH && candidates[rank] != GONE && bounds[rank] <= limit; ++rank) {
        best.keep_first({measure_pair(features, query, candidates[rank]), candidates[rank]});
        limit = (SQUARED ? best.height * best.height : best.height) * unit;
    }
    heights[entry] = best.height, partners[entry] = best.partner;
    unsure[entry] = !(limit < bounds[LENGTH]);
}
