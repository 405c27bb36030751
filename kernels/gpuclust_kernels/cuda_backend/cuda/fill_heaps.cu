#include "ties.cuh"
#include "join.cuh"

// A thread empties each query's linked list into its heap, and lowers its limit. No two entries
// are equal under the tie rule, so the k that stay do not depend on the order of the list.
KERNEL fill_heaps(const int* firsts, const int* seconds, const double* values, int64 n_queries,
                  HEAP_PARAMETERS, int* heads, const int* links) {
    const int64 query = thread_in_grid();
    if (query >= n_queries || heads[query] == GONE) return;
    const Heaps heaps = {HEAP_ARGUMENTS};
    for (int end = heads[query]; end != GONE; end = links[end]) {
        const int pair = end / 2;
        const HeapEntry entry = {values[pair], (end % 2 ? firsts : seconds)[pair]};
        if (entry.precedes(heaps.at(query, 0))) heaps.replace_root(query, k, entry);
    }
    heads[query] = GONE;
    limits[query] = height_of_key(lesser(heaps.at(query, 0).key() + 1, tie_key(infinity())));
}
