#include "common.cuh"
#include "generated.cuh"
#include "tile.cuh"
#include "measure.cuh"
#include "ties.cuh"
#include "search.cuh"

KERNEL nearest_centroids(const real* rows, const real* offsets, const real* gap_weights,
                         const int64* block_ends, const double* mobilities, const double* spreads,
                         SEARCH_PARAMETERS) {
    const Features features = {{rows, offsets}, {rows, offsets}, gap_weights, block_ends};
    search<double>(SEARCH_ARGUMENTS, [&](const Tile& tile, double (&measured)[SPAN][SPAN]) {
        measure(features, tile, measured);
        FOR_SPAN(i) FOR_SPAN(j) {
            const int64 a = tile.queries.row(tile.query(i)), b = tile.targets.row(tile.target(j));
            measured[i][j] = centroid_height(measured[i][j], mobilities[a], mobilities[b],
                                             spreads[a], spreads[b]);
        }
    });
}
