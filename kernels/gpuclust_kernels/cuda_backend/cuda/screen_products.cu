#include "common.cuh"
#include "generated.cuh"
#include "filter.cuh"

constexpr int IN_FLIGHT = 8;

// Make the drafts that screen_points would, from a matrix of products with a row for each query
// from `first_query` on. `target_traits` are gathered like the matrix's columns.
KERNEL screen_products(const float* products, const float* query_traits, const int64* queries,
                       int64 first_query, int64 stop_query, const int64* query_tags,
                       const float* target_traits, const int64* targets, int64 n_targets,
                       const int64* target_tags, int64 lower_only, int64 n_shares, void* drafts) {
    const int64 row = blockIdx.x / n_shares * (THREADS / LANES) + threadIdx.x / LANES;
    if (first_query + row >= stop_query) return;

    const int64 share = blockIdx.x % n_shares, query = listed(queries, first_query + row);
    const int64 tag = query_tags ? query_tags[query] : GONE;
    const Traits traits = ((const Traits*)query_traits)[query];
    Draft draft = empty_draft(float(infinity()));
    for (int64 first = share * IN_FLIGHT * LANES + threadIdx.x % LANES; first < n_targets;
         first += n_shares * IN_FLIGHT * LANES) {
        float bounds[IN_FLIGHT];
        UNROLLED for (int j = 0; j < IN_FLIGHT; ++j) {
            const int64 column = lesser(first + j * LANES, n_targets - 1);
            bounds[j] = lower_bound(products[row * n_targets + column], traits,
                                    ((const Traits*)target_traits)[column]);
        }
        UNROLLED for (int j = 0; j < IN_FLIGHT; ++j) {
            if (!(bounds[j] < draft.floor) || first + j * LANES >= n_targets) continue;
            const int64 target = listed(targets, first + j * LANES);
            if (is_eligible(listed(target_tags, target), tag, lower_only)) {
                draft.offer(bounds[j], target);
            }
        }
    }
    ((Draft*)drafts)[draft_slot(row, share, n_shares)] = draft;
}
