#include "tile.cuh"
#include "measure.cuh"
#include "sums.cuh"
#include "piece_sums.cuh"

// Sum capped distances from each candidate over each piece, into sums[caps][candidate][piece].
RESIDENT_KERNEL(RESIDENT)
sum_capped(const real* cells, const real*, const real* parameters, const int64* block_ends,
           const int64* candidates, int64 first_query, int64 stop_query, int64 n_candidates,
           PIECE_PARAMETERS, int64 n_pieces, double* sums, int* not_finite) {
    const int64 piece = blockIdx.x % n_pieces;
    const int64 first = first_query + blockIdx.x / n_pieces * TILE_QUERIES;
    const auto write = [&](int caps, int64 query, double sum) {
        sums[(caps * n_candidates + query) * n_pieces + piece] = sum;
    };
    sum_piece<true>({{cells}, {cells}, parameters, block_ends}, {candidates, first, stop_query},
                    PIECE_ARGUMENTS, piece, not_finite, write);
}
