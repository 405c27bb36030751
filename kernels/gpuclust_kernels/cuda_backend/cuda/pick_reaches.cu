#include "ties.cuh"

// Make the listed row of least mutual reachability in another component each query's partner, if
// no row outside the list can precede it. If one can, the query's height is a lower bound.
//
// No row outside has a reach below `rests`. If a list is full, they all follow its last entry.
KERNEL pick_reaches(const int64* queries, int64 n_queries, const int64* components,
                    const real* cores, const double* distances, const int* lists, int64 width,
                    const double* rests, double* heights, int64* partners) {
    if (thread_in_grid() >= n_queries) return;
    const int64 query = queries[thread_in_grid()], stop = (query + 1) * width;
    const double core = cores[query];
    Neighbour best = {infinity(), GONE};
    for (int64 slot = query * width; slot < stop; ++slot) {
        const int other = lists[slot];
        if (other == GONE || components[other] == components[query]) continue;
        if (distances[slot] < 0) {  // It becomes an edge, so that the caller sees it.
            heights[query] = distances[slot], partners[query] = other;
            return;
        }
        best.keep_first({fmax(distances[slot], fmax(core, double(cores[other]))), other});
    }
    const Neighbour last = {distances[stop - 1], lists[stop - 1]};
    if (last.partner == GONE ? best.height * TIE_MARGIN < rests[query] : !last.precedes(best)) {
        heights[query] = best.height, partners[query] = best.partner;
    } else {  // Components only grow, so the former height is a lower bound too.
        heights[query] = fmax(fmax(heights[query], core), fmin(best.height, rests[query]));
    }
}
