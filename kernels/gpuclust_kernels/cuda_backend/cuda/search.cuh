// Find each query's nearest target while the heights are still in registers.
//
// The targets are split among `n_splits` blocks, so that few queries still fill the device.
// Each block writes its own column of `heights` and `partners`.
//
// A target is eligible if its tag differs from the query's, or is lower under `lower_only`.
// Without tags, a target has its position and a query has GONE.

#define SEARCH_PARAMETERS                                                                     \
    const int64 *queries, int64 first_query, int64 stop_query, const int64 *targets,          \
        int64 n_targets, const int64 *query_tags, const int64 *target_tags, int64 lower_only, \
        int64 n_splits, double *heights, int64 *partners, int *not_finite
#define SEARCH_ARGUMENTS                                                                       \
    queries, first_query, stop_query, targets, n_targets, query_tags, target_tags, lower_only, \
        n_splits, heights, partners, not_finite

template <class Height, class MeasureTile>
DEVICE void search(SEARCH_PARAMETERS, MeasureTile measure_tile) {
    const int64 split = blockIdx.x % n_splits;
    Tile tile = {{queries, first_query + blockIdx.x / n_splits * TILE_QUERIES, stop_query},
                 {targets, split * TILE_TARGETS, n_targets}};
    Height least[SPAN];
    int64 nearest[SPAN], own_tags[SPAN];
    FOR_SPAN(i) {
        least[i] = Height(infinity());
        nearest[i] = GONE;
        own_tags[i] = query_tags ? query_tags[tile.queries.row(tile.query(i))] : GONE;
    }
    for (; tile.targets.first < n_targets; tile.targets.first += n_splits * TILE_TARGETS) {
        Height measured[SPAN][SPAN];
        measure_tile(tile, measured);
        FOR_SPAN(j) {
            const int64 target = tile.targets.row(tile.target(j)),
                        tag = listed(target_tags, target);
            FOR_SPAN(i) {
                const bool eligible = is_eligible(tag, own_tags[i], lower_only);
                if (!eligible || !tile.holds(i, j)) continue;
                const Height height = measured[i][j];
                if (!(height < Height(infinity()))) *not_finite = 1;
                // A thread meets its targets in ascending order, so only a lower key can win.
                if (height < least[i] && (nearest[i] == GONE || has_lower_key(height, least[i]))) {
                    least[i] = height;
                    nearest[i] = target;
                }
            }
        }
    }
    FOR_SPAN(i) {
        const Neighbour first = first_of_threads<ACROSS>({least[i], nearest[i]});
        if (threadIdx.x % ACROSS == 0 && tile.query(i) < stop_query) {
            const int64 slot = (tile.query(i) - first_query) * n_splits + split;
            heights[slot] = first.height;
            partners[slot] = first.partner;
        }
    }
}
