#include "common.cuh"
#include "generated.cuh"

// Flag the higher cluster of each pair that are each other's partners.
KERNEL flag_pairs(const int64* alive, int64 n_alive, const int64* partners, bool* flags) {
    const int64 entry = thread_in_grid();
    if (entry >= n_alive) return;
    const int64 cluster = alive[entry], partner = partners[cluster];
    flags[entry] = partner != GONE && partner < cluster && partners[partner] == cluster;
}
