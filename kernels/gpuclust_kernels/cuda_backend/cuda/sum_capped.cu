#include "tile.cuh"
#include "measure.cuh"
#include "sums.cuh"

// Sum weighted, capped distances from a tile of candidates over one piece of the listed rows,
// always in the same order, into sums[caps][candidate][piece]. Piece p has the entries from
// edges[p] to edges[p + 1]. The second caps may be missing.
RESIDENT_KERNEL(RESIDENT)
sum_capped(const real* cells, const real*, const real* parameters, const int64* block_ends,
           const int64* candidates, int64 first_query, int64 stop_query, int64 n_candidates,
           const int64* rows, const double* weights, const real* first_caps, const real* second_caps,
           const int64* edges, int64 n_pieces, double* sums, int* not_finite) {
    const int64 piece = blockIdx.x % n_pieces;
    const int64 first = first_query + blockIdx.x / n_pieces * TILE_QUERIES;
    sum_accurately([&](auto zero) {
        using Sum = decltype(zero);
        Tile tile = {{candidates, first, stop_query}, {rows, edges[piece], edges[piece + 1]}};
        Sum totals[SPAN][2] = {};
        for (; tile.targets.first < tile.targets.stop; tile.targets.first += TILE_TARGETS) {
            real distances[SPAN][SPAN];
            measure({{cells}, {cells}, parameters, block_ends}, tile, distances);
            FOR_SPAN(j) {
                const int64 entry = tile.target(j);
                if (entry >= tile.targets.stop) continue;
                FOR_SPAN(i) if (!(distances[i][j] < real(infinity()))) *not_finite = 1;
                const Sum weight(weights[entry]);
                UNROLLED for (int k = 0; k < 2; ++k) {
                    if (k && !second_caps) break;
                    const real cap = (k ? second_caps : first_caps)[entry];
                    FOR_SPAN(i) add_product(totals[i][k], weight, Sum(fmin(distances[i][j], cap)));
                }
            }
        }
        bool has_failed = false;
        FOR_SPAN(i) has_failed |= !is_usable(totals[i][0]) || !is_usable(totals[i][1]);
        if (__syncthreads_or(has_failed)) return false;

        UNROLLED for (int k = 0; k < 2; ++k) {
            if (k && !second_caps) break;
            Sum total = zero;  // Of one query for each of the first threads.
            FOR_SPAN(i) {
                const Sum of_query = sum_of_lanes<ACROSS>(totals[i][k]);
                if (threadIdx.x % ACROSS == i) total = of_query;
            }
            const int64 query = tile.query(threadIdx.x % ACROSS);
            if (threadIdx.x % ACROSS >= SPAN || query >= stop_query) continue;
            sums[(k * n_candidates + query) * n_pieces + piece] = widened(total);
        }
        return true;
    });
}
