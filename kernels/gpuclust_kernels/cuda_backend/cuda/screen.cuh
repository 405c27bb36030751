// Bound all pairs of a block of queries and a split of the targets, and write each query's lowest.
// `limits`, if given, are the highest bounds wanted. `marks` go to `visit_tiles`.

constexpr int TILES_PER_RUN = N_CODES * LANES / TILE;

DEVICE void insert_all(const Totals& all, const PointTerms* targets, int first_code,
                       const PointTerms (&own)[ROWS], bool lower_only, Keys (&keys)[ROWS]) {
    UNROLLED for (int batch = 0; batch < CODES; batch += BATCH) {
        PointTerms others[BATCH];
        UNROLLED for (int j = 0; j < BATCH; ++j) others[j] = targets[TargetOfCode()(batch + j)];
        UNROLLED for (int i = 0; i < ROWS; ++i) {
            float totals[BATCH];
            UNROLLED for (int j = 0; j < BATCH; ++j) totals[j] = total_of(all, i, batch + j);
            keys[i].insert(totals, own[i], others, first_code + batch, lower_only);
        }
    }
}

// The targets are split among `n_splits` blocks, so that few queries still fill the device. Each
// split writes its own row of results.
#define SCREEN_PARAMETERS                                                                       \
    const void *query_points, const float *query_terms, const int64 *queries,                   \
        int64 first_query, int64 stop_query, const void *target_points,                         \
        const float *target_terms, int64 n_targets, int64 width, int64 lower_only,              \
        int64 n_splits, int *candidates, float *bounds
#define SCREEN_ARGUMENTS                                                                        \
    query_points, query_terms, queries, first_query, stop_query, target_points, target_terms,   \
        n_targets, width, lower_only, n_splits, candidates, bounds

template <class... Marks>
DEVICE void screen(SCREEN_PARAMETERS, const float* limits, Marks... marks) {
    const int split = blockIdx.x % n_splits, n_tiles = groups_of(n_targets, TILE);
    const TargetTiles targets = {target_points, target_terms, int(n_targets),
                                 int(int64(split) * n_tiles / n_splits),
                                 int(int64(split + 1) * n_tiles / n_splits)};
    const QueryBlock block = {query_points, queries,
                              first_query + blockIdx.x / n_splits * BLOCK_QUERIES, stop_query};
    PointTerms own[ROWS];
    ThreadQueue queues[ROWS];
    Keys keys[ROWS];
    UNROLLED for (int i = 0; i < ROWS; ++i) {
        own[i] = ((const PointTerms*)query_terms)[block.point(i)];
        queues[i].clear(limits ? limits[lesser(block.entry(i), stop_query - 1)] : infinite());
        keys[i].clear(queues[i].rest);
    }
    const auto take = [&](const Totals& totals, const PointTerms* terms, int tile, int first) {
        const int first_code = (tile % TILES_PER_RUN * TILE + first) / LANES;
        insert_all(totals, terms, first_code, own, lower_only, keys);
    };
    const auto end_tile = [&](int tile, int next_tile) {
        const int start = tile - tile % TILES_PER_RUN;
        if (next_tile < min(start + TILES_PER_RUN, targets.stop)) return;
        UNROLLED for (int i = 0; i < ROWS; ++i) {
            if (keys[i].is_clear()) continue;
            keys[i].clear(end_run(queues[i], keys[i], start * TILE, TargetOfCode()));
        }
    };
    visit_tiles(block, targets, width, take, end_tile, marks...);
    UNROLLED for (int i = 0; i < ROWS; ++i) {
        const int64 entry = block.entry(i), slot = (entry - first_query) * n_splits + split;
        write_lowest<LANES>(queues[i], entry < stop_query ? slot : GONE, candidates, bounds);
    }
}
