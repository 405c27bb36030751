#include "tile.cuh"
#include "measure.cuh"

// Write the distance of rows i and j to out[i * n_targets + j]. Given `starts`, write only those
// with i < j, to out[starts[i] + j].
RESIDENT_KERNEL(RESIDENT)
fill_distances(const real* query_cells, const real* target_cells, const real* parameters,
               const int64* block_ends, int64 first_query, int64 stop_query, int64 first_target,
               int64 n_targets, const int64* starts, real* out, int* not_finite) {
    const Tile tile = tile_of_band(first_query, stop_query, first_target, n_targets);
    if (starts && tile.is_below_diagonal()) return;

    real distances[HEIGHT][SPAN];
    measure({{query_cells}, {target_cells}, parameters, block_ends}, tile, distances);
    bool is_finite = true;
    const int n_held = lesser(n_targets - tile.target(0), TILE_TARGETS);
    FOR_HEIGHT(i) {
        const int64 query = tile.query(i);
        if (query >= stop_query) continue;
        real* row = out + (starts ? starts[query] : query * n_targets) + tile.target(0);
        const int diagonal = starts && query >= tile.target(0) ? query - tile.target(0) : -1;
        FOR_SPAN(j) {
            if (j * ACROSS <= diagonal || j * ACROSS >= n_held) continue;
            is_finite &= distances[i][j] < real(infinity());
            row[j * ACROSS] = distances[i][j];
        }
    }
    if (!is_finite) *not_finite = 1;
}
