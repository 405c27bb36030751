#include "common.cuh"
#include "generated.cuh"
#include "ties.cuh"

// Among a group's edges that have its lowest key, find the first by the tie rule.
KERNEL pick_edges(int64 n, const int64* groups, const double* heights, const int64* partners,
                  const int64* caps, int64* ends) {
    const int64 row = thread_in_grid();
    if (row >= n || partners[row] == GONE || tie_key(heights[row]) != caps[groups[row]]) return;
    atomicMin(ends + groups[row], packed_ends(row, partners[row]));
}
