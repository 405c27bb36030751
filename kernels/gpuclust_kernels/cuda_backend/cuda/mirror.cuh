// Bound each pair of queries once, and offer it to the lists of both its ends. mirroring.py
// describes the method.

// A pair that one of its ends may want.
struct Hit {
    int first, second;
    float total;
};

// Offers wait for memory many times in a row. So hits gather in shared memory, and the whole block
// offers them side by side.
constexpr int MOST_HITS = 2 * THREADS, ENOUGH_HITS = 7 * THREADS / 16;

DEVICE bool wants(const PointTerms& end, const PointTerms& other, float bound, bool lower_only) {
    return bound < limit_of(end) && is_eligible(other.tag, end.tag, lower_only);
}

// A bit for each of a thread's pairs that either end wants.
DEVICE unsigned long long hits_among(const Totals& totals, const PointTerms* targets,
                                     const PointTerms* queries, bool lower_only) {
    unsigned long long hits = 0;
    UNROLLED for (int batch = 0; batch < CODES; batch += BATCH) {
        PointTerms others[BATCH];
        UNROLLED for (int j = 0; j < BATCH; ++j) others[j] = targets[TargetOfCode()(batch + j)];
        UNROLLED for (int i = 0; i < ROWS; ++i) {
            const PointTerms own = queries[QueryBlock::place(i)];
            // Few pairs are below a limit. This asks whether any is, without a division.
            const float limit = limit_of(own), mobility = own.mobility;
            float for_own = infinite(), for_other = infinite();
            UNROLLED for (int j = 0; j < BATCH; ++j) {
                const PointTerms& other = others[j];
                const float partial = bound_without_query(total_of(totals, i, batch + j), other);
                const float both = WEIGHED ? mobility + other.mobility : 1;
                for_own = fmin(for_own, WEIGHED ? fma(-limit, both, partial) : partial);
                for_other = fmin(for_other, fma(-limit_of(other), both, partial));
            }
            if (!WEIGHED) for_own -= limit;
            if (!(fmin(for_own, for_other) + own.base < 0)) continue;
            UNROLLED for (int j = 0; j < BATCH; ++j) {
                const float bound = lower_bound(total_of(totals, i, batch + j), own, others[j]);
                const bool is_wanted = wants(own, others[j], bound, lower_only) |
                                       wants(others[j], own, bound, lower_only);
                if (is_wanted) hits |= 1ULL << (i * CODES + batch + j);
            }
        }
    }
    return hits;
}

// As a call of its own, this stays out of the registers that the search needs.
__device__ __noinline__ void deliver(Hit hit, bool to_second, const PointTerms* terms,
                                     bool lower_only, Entry* lists) {
    const float bound = lower_bound(hit.total, terms[hit.first], terms[hit.second]);
    const int end = to_second ? hit.second : hit.first, other = to_second ? hit.first : hit.second;
    if (wants(terms[end], terms[other], bound, lower_only)) offer(lists, end, entry_of(bound, other));
}

#define MIRROR_PARAMETERS                                                                  \
    const void *points, const float *terms, int64 n_points, int64 width, int64 lower_only, \
        int64 first_offset, int64 stop_offset, int64 n_splits, Entry *lists
#define MIRROR_ARGUMENTS \
    points, terms, n_points, width, lower_only, first_offset, stop_offset, n_splits, lists

// A block's queries meet a split of the points that lie a range of offsets after its first query.
// TILE divides the offsets. Limits stay as they are during a launch.
DEVICE void mirror(MIRROR_PARAMETERS) {
    __shared__ Hit hits[MOST_HITS];
    __shared__ int n_hits;
    __shared__ PointTerms own_terms[BLOCK_QUERIES];
    const QueryBlock block = {points, nullptr, blockIdx.x / n_splits * BLOCK_QUERIES, n_points};
    const int64 lowest = (block.first + first_offset) / TILE, split = blockIdx.x % n_splits;
    const int64 count = groups_of(lesser(block.first + stop_offset, n_points), TILE) - lowest;
    const TargetTiles tiles = {points, terms, int(n_points), int(lowest + split * count / n_splits),
                               int(lowest + (split + 1) * count / n_splits)};
    if (tiles.first >= tiles.stop) return;

    const PointTerms* all_terms = (const PointTerms*)terms;
    if (threadIdx.x < BLOCK_QUERIES) {
        own_terms[threadIdx.x] = all_terms[lesser(block.first + threadIdx.x, n_points - 1)];
    }

    // A barrier of `visit_tiles` follows these stores, and each later reset.
    if (threadIdx.x == 0) n_hits = 0;
    bool has_enough = false;
    const auto take = [&](const Totals& totals, const PointTerms* others, int tile, int first) {
        for (auto bits = hits_among(totals, others, own_terms, lower_only); bits; bits &= bits - 1) {
            const int bit = __ffsll(bits) - 1, target = first + TargetOfCode()(bit % CODES);
            Hit hit = {int(block.entry(bit / CODES)), tile * TILE + target, 0};
            if (hit.first >= hit.second || hit.second >= tiles.n_points) continue;
            UNROLLED for (int each = 0; each < ROWS * CODES; ++each) {  // Registers have no index.
                if (each == bit) hit.total = total_of(totals, each / CODES, each % CODES);
            }
            const int slot = atomicAdd(&n_hits, 1);
            has_enough |= slot >= ENOUGH_HITS;
            if (slot < MOST_HITS) {
                hits[slot] = hit;
            } else {
                for (int end = 0; end < 2; ++end) deliver(hit, end, all_terms, lower_only, lists);
            }
        }
        __syncwarp();  // Its threads had different numbers of hits, and must multiply together.
    };
    const auto end_tile = [&](int, int next_tile) {
        if (!__syncthreads_or(has_enough || next_tile >= tiles.stop)) return;
        const int n_ends = 2 * min(n_hits, MOST_HITS);
        for (int end = threadIdx.x; end < n_ends; end += THREADS) {
            deliver(hits[end / 2], end % 2, all_terms, lower_only, lists);
        }
        __syncthreads();
        if (threadIdx.x == 0) n_hits = 0;
        has_enough = false;
    };
    visit_tiles(block, tiles, width, take, end_tile);
}
