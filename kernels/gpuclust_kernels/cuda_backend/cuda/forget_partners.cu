#include "common.cuh"
#include "generated.cuh"

// Forget partners that took part in a merge from `first_turn` on, and flag the clusters left.
KERNEL forget_partners(const int64* alive, int64 n_alive, const int64* tags, const int64* turns,
                       int64 first_turn, int64* partners, bool* flags) {
    const int64 entry = thread_in_grid();
    if (entry >= n_alive) return;
    const int64 cluster = alive[entry], partner = partners[cluster];
    if (partner != GONE && turns[partner] >= first_turn) partners[cluster] = GONE;
    flags[entry] = tags[cluster] != GONE;
}
