#include "common.cuh"
#include "generated.cuh"
#include "filter.cuh"

// Turn each query's drafts into its LENGTH lowest candidates, and their bounds followed by a floor.
KERNEL pick_candidates(const void* drafts, int64 n_queries, int64 n_shares, int* candidates,
                       float* bounds) {
    __shared__ float all_bounds[THREADS / LANES][2 * LANES], floors[THREADS / LANES][LANES];
    const int64 query = thread_in_grid() / LANES;
    const int group = threadIdx.x / LANES, lane = threadIdx.x % LANES;
    Draft own = empty_draft(float(infinity()));
    for (int64 share = 0; query < n_queries && share < n_shares; ++share) {
        const Draft found = ((const Draft*)drafts)[draft_slot(query, share, n_shares)];
        own.floor = fmin(own.floor, found.floor);
        own.offer(found.first, found.first_target);
        own.offer(found.second, found.second_target);
    }
    all_bounds[group][lane] = own.first;
    all_bounds[group][LANES + lane] = own.second;
    floors[group][lane] = own.floor;
    __syncthreads();
    if (query >= n_queries) return;

    for (int place = lane; place < 2 * LANES; place += LANES) {
        float bound = all_bounds[group][place];
        int rank = 0;
        for (int other = 0; other < 2 * LANES; ++other) {
            const float rival = all_bounds[group][other];
            rank += rival < bound || (rival == bound && other < place);
        }
        if (rank < LENGTH) {
            const int target = place < LANES ? own.first_target : own.second_target;
            candidates[query * LENGTH + rank] = target;
        } else if (rank == LENGTH) {
            for (int other = 0; other < LANES; ++other) bound = fmin(bound, floors[group][other]);
        }
        if (rank <= LENGTH) bounds[query * (LENGTH + 1) + rank] = bound;
    }
}
