// Sum weighted distances from a tile of candidates over one piece of the listed rows, always in the
// same order. Piece p has the entries from edges[p] to edges[p + 1].

#define PIECE_PARAMETERS                                                                        \
    const int64 *rows, const double *weights, const real *first_caps, const real *second_caps, \
        const int64 *edges
#define PIECE_ARGUMENTS rows, weights, first_caps, second_caps, edges

// Call `write(caps, candidate's entry, sum)`. The second caps may be missing.
template <bool CAPPED, class Write>
DEVICE void sum_piece(const Features& features, const Side& candidates, PIECE_PARAMETERS,
                      int64 piece, int* not_finite, Write write) {
    sum_accurately([&](auto zero) {
        using Sum = decltype(zero);
        Tile tile = {candidates, {rows, edges[piece], edges[piece + 1]}};
        Sum totals[SPAN][2] = {};
        for (; tile.targets.first < tile.targets.stop; tile.targets.first += TILE_TARGETS) {
            real distances[SPAN][SPAN];
            measure(features, tile, distances);
            FOR_SPAN(j) {
                const int64 entry = tile.target(j);
                if (entry >= tile.targets.stop) continue;
                FOR_SPAN(i) if (!(distances[i][j] < real(infinity()))) *not_finite = 1;
                const Sum weight(weights[entry]);
                UNROLLED for (int k = 0; k < 2; ++k) {
                    if (k && !(CAPPED && second_caps)) break;
                    const real cap = CAPPED ? (k ? second_caps : first_caps)[entry] : infinite();
                    FOR_SPAN(i) add_product(totals[i][k], weight, Sum(fmin(distances[i][j], cap)));
                }
            }
        }
        bool has_failed = false;
        FOR_SPAN(i) has_failed |= !is_usable(totals[i][0]) || !is_usable(totals[i][1]);
        if (__syncthreads_or(has_failed)) return false;

        UNROLLED for (int k = 0; k < 2; ++k) {
            if (k && !(CAPPED && second_caps)) break;
            Sum total = zero;  // Of one query for each of the first threads.
            FOR_SPAN(i) {
                const Sum of_query = sum_of_lanes<ACROSS>(totals[i][k]);
                if (threadIdx.x % ACROSS == i) total = of_query;
            }
            const int64 query = tile.query(threadIdx.x % ACROSS);
            if (threadIdx.x % ACROSS >= SPAN || query >= candidates.stop) continue;
            write(k, query, widened(total));
        }
        return true;
    });
}
