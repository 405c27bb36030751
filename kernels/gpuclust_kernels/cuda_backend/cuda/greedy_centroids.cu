#include "common.cuh"
#include "generated.cuh"
#include "tile.cuh"
#include "measure.cuh"
#include "centroids.cuh"
#include "ties.cuh"
#include "greedy.cuh"

KERNEL greedy_centroids(CENTROID_PARAMETERS, GREEDY_PARAMETERS) {
    const Centroids centroids = {CENTROID_ARGUMENTS};
    const auto measure_tile = [&](const Tile& tile, bool) {
        double gaps[SPAN][SPAN];
        measure(centroids.features(), tile, gaps);
        return centroids.height(tile.queries.first, tile.targets.row(tile.target(0)), gaps[0][0]);
    };
    merge_greedily(GREEDY_ARGUMENTS, measure_tile,
                   [&](int64 a, int64 b) { centroids.absorb<THREADS>(a, b, a != GONE); });
}
