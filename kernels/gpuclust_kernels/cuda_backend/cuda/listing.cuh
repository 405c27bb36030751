// A join's screen, over either kind of points.

static_assert(SIDE % STEP == 0 && SIDE % WARP == 0, "A thread's step lies in one pair of tiles.");

// A bit for each of a thread's pairs whose bound is within either limit. `scale_limits` has put
// the limits in the place of the mobilities.
DEVICE unsigned long long hits_among(const Totals& products, const PointTerms* targets,
                                     const PointTerms (&own)[ROWS], bool is_self) {
    unsigned long long hits = 0;
    UNROLLED for (int batch = 0; batch < CODES; batch += BATCH) {
        PointTerms others[BATCH];
        float highest = 0;
        UNROLLED for (int j = 0; j < BATCH; ++j) {
            others[j] = targets[TargetOfCode()(batch + j)];
            highest = fmax(highest, others[j].mobility);
        }
        UNROLLED for (int i = 0; i < ROWS; ++i) {
            float partial[BATCH], least = float(infinity());
            UNROLLED for (int j = 0; j < BATCH; ++j) {
                partial[j] = bound_without_query(total_of(products, i, batch + j), others[j]);
                least = fmin(least, partial[j]);
            }
            if (least + own[i].base > fmax(own[i].mobility, is_self ? highest : 0.0f)) continue;
            UNROLLED for (int j = 0; j < BATCH; ++j) {
                const float limit = fmax(own[i].mobility, is_self ? others[j].mobility : 0.0f);
                if (partial[j] + own[i].base <= limit) hits |= 1ULL << (i * CODES + batch + j);
            }
        }
    }
    return hits;
}

#define LISTING_PARAMETERS                                                                   \
    const void *query_points, const float *query_terms, const void *target_points,           \
        const float *target_terms, int64 width, const int64 *queries, int64 n_queries,       \
        const int64 *targets, int64 n_targets, int64 n_splits, BAND_PARAMETERS, LIST_PARAMETERS
#define LISTING_ARGUMENTS                                                                    \
    query_points, query_terms, target_points, target_terms, width, queries, n_queries,       \
        targets, n_targets, n_splits, BAND_ARGUMENTS, LIST_ARGUMENTS

// List the pairs of a band that their bounds do not rule out, without values. A block takes
// its queries and a split of their targets.
DEVICE void list_pairs(LISTING_PARAMETERS) {
    const int64 start = first_tile * SIDE + blockIdx.x / n_splits * BLOCK_QUERIES;
    const QueryBlock block = {query_points, nullptr, start, lesser(stop_tile * SIDE, n_queries)};
    const int64 first_target = first_offset * SIDE + (is_self ? start : 0);
    const int64 stop_target = stop_offset * SIDE + (is_self ? start + BLOCK_QUERIES - SIDE : 0);
    const int64 lowest = first_target / TILE, split = blockIdx.x % n_splits;
    const int64 count = groups_of(lesser(stop_target, n_targets), TILE) - lowest;
    const TargetTiles tiles = {target_points, target_terms, int(n_targets),
                               int(lowest + split * count / n_splits),
                               int(lowest + (split + 1) * count / n_splits)};
    if (tiles.first >= tiles.stop) return;

    PointTerms own[ROWS];
    UNROLLED for (int i = 0; i < ROWS; ++i) {
        own[i] = ((const PointTerms*)query_terms)[block.point(i)];
    }
    const PairList list = {LIST_ARGUMENTS};
    const int64 origin = is_self ? block.entry(0) / SIDE : 0;
    const int from = lesser((origin + first_offset) * SIDE, n_targets);
    const int to = lesser((origin + stop_offset) * SIDE, n_targets);
    bool has_room = true;
    const auto list_hits = [&](const Totals& products, const PointTerms* terms, int first) {
        if (!has_room || first < from || first >= to) return;
        for (auto hits = hits_among(products, terms, own, is_self); hits; hits &= hits - 1) {
            const int hit = __ffsll(hits) - 1, target = first + TargetOfCode()(hit % CODES);
            const int64 query = block.entry(hit / CODES);
            if (query >= block.stop || target >= to || (is_self && query >= target)) continue;
            has_room = list.append(listed(queries, query), listed(targets, target), 0);
        }
    };
    const auto take = [&](const Totals& products, const PointTerms* terms, int tile, int first) {
        list_hits(products, terms, tile * TILE + first);
        __syncwarp();  // Its threads list different numbers of pairs, and must multiply together.
    };
    visit_tiles(block, tiles, width, take, [](int, int) {});
}
