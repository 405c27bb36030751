#include "filter.cuh"
#include "top_k.cuh"
#include "differences.cuh"
#include "screen.cuh"

// The screen in float32. `marks`, if given, has a row of bits for each block of queries that names
// the tiles of targets within their `limits`.
RESIDENT_KERNEL(2) screen_points(SCREEN_PARAMETERS, const float* limits, const int* marks) {
    if (marks) marks += blockIdx.x / n_splits * groups_of(n_targets, 32 * TILE);
    screen(SCREEN_ARGUMENTS, limits, marks);
}
