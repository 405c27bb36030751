// A block works on a tile of pairs, of which each thread holds HEIGHT x SPAN in registers.

constexpr int DOWN = THREADS / ACROSS;
constexpr int TILE_QUERIES = DOWN * HEIGHT;
constexpr int TILE_TARGETS = ACROSS * SPAN;

#define FOR_HEIGHT(index) UNROLLED for (int index = 0; index < HEIGHT; ++index)
#define FOR_SPAN(index) UNROLLED for (int index = 0; index < SPAN; ++index)

// The entries from `first` to `stop` of a list of rows.
struct Side {
    const int64* positions;
    int64 first, stop;

    // A tile that overhangs repeats the last row, so that loads need no branch.
    DEVICE int64 row(int64 entry) const { return listed(positions, lesser(entry, stop - 1)); }
};

struct Tile {
    Side queries, targets;

    // Neighbouring threads take neighbouring targets, so that their reads and writes coalesce.
    DEVICE int64 query(int i) const { return queries.first + threadIdx.x / ACROSS + i * DOWN; }
    DEVICE int64 target(int j) const { return targets.first + threadIdx.x % ACROSS + j * ACROSS; }
    DEVICE bool holds(int i, int j) const {
        return query(i) < queries.stop && target(j) < targets.stop;
    }
    DEVICE bool is_below_diagonal() const { return targets.first + TILE_TARGETS <= queries.first; }
};

// This block's tile, of those that cover a band of queries and the targets from one on.
DEVICE Tile tile_of_band(int64 first_query, int64 stop_query, int64 first_target, int64 n_targets) {
    const unsigned int tiles_across = groups_of(n_targets - first_target, TILE_TARGETS);
    return {{nullptr, first_query + int64(blockIdx.x / tiles_across) * TILE_QUERIES, stop_query},
            {nullptr, first_target + int64(blockIdx.x % tiles_across) * TILE_TARGETS, n_targets}};
}
