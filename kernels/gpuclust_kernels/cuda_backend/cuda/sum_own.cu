#include "tile.cuh"
#include "measure.cuh"
#include "sums.cuh"
#include "piece_sums.cuh"

// A block's tile of candidates, and the piece of their own group that it sums over.
struct Task {
    int64 first, stop, piece;
};

// Sum distances without caps, into sums[task][candidate's place in the tile].
RESIDENT_KERNEL(RESIDENT)
sum_own(const real* cells, const real*, const real* parameters, const int64* block_ends,
        const int64* candidates, const int64* tasks, PIECE_PARAMETERS, double* sums,
        int* not_finite) {
    const Task task = ((const Task*)tasks)[blockIdx.x];
    const auto write = [&](int, int64 query, double sum) {
        sums[int64(blockIdx.x) * TILE_QUERIES + query - task.first] = sum;
    };
    sum_piece<false>({{cells}, {cells}, parameters, block_ends}, {candidates, task.first, task.stop},
                     PIECE_ARGUMENTS, task.piece, not_finite, write);
}
