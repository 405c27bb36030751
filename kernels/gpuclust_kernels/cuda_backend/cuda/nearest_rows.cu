#include "common.cuh"
#include "generated.cuh"
#include "tile.cuh"
#include "measure.cuh"
#include "ties.cuh"
#include "search.cuh"

KERNEL nearest_rows(const real* query_cells, const real* target_cells,
                    const real* parameters, const int64* block_ends, SEARCH_PARAMETERS) {
    const Features features = {{query_cells}, {target_cells}, parameters, block_ends};
    search<real>(SEARCH_ARGUMENTS, [&](const Tile& tile, real (&measured)[SPAN][SPAN]) {
        measure(features, tile, measured);
    });
}
