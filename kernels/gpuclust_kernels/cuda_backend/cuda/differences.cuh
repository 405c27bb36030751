// The squared distances of a block's queries to a run of targets, from float32 differences. It
// offers what products.cuh does.
//
// LANES threads split each query, and each thread serves ROWS of them. A stage has DEPTH columns of
// the queries and of STEP targets, and the next one travels to registers while it is worked on.
constexpr int LANES = 8, ROWS = 4, CODES = 8;
constexpr int STEP = LANES * CODES, DEPTH = 16;
constexpr int BLOCK_QUERIES = THREADS / LANES * ROWS;

static_assert(BLOCK_QUERIES == TILE && TILE % STEP == 0 && THREADS == 4 * STEP, "");

using Totals = float[ROWS][CODES];

DEVICE float total_of(const Totals& totals, int i, int code) { return totals[i][code]; }

// Neighbours in the targets' order go to different threads, as each keeps only a few.
struct TargetOfCode {
    DEVICE int operator()(int code) const { return code * LANES + threadIdx.x % LANES; }
};

// A block's entries of a list of queries, which ends at `stop`.
struct QueryBlock {
    const void* points;
    const int64* positions;
    int64 first, stop;

    static DEVICE int place(int i) { return threadIdx.x / LANES * ROWS + i; }
    DEVICE int64 entry(int i) const { return first + place(i); }
    DEVICE int point_at(int64 entry) const { return listed(positions, lesser(entry, stop - 1)); }
    DEVICE int point(int i) const { return point_at(entry(i)); }
};

// One side of a stage. Four threads split each place, and each copies four of its columns.
template <int PLACES>
struct Panel {
    alignas(16) float cells[DEPTH][PLACES + 4];

    DEVICE void store(int first_place, const Four& four) {
        UNROLLED for (int k = 0; k < 4; ++k) {
            cells[threadIdx.x % 4 * 4 + k][first_place + threadIdx.x / 4] = four.at[k];
        }
    }

    DEVICE Four read(int column, int index) const { return ((const Four*)cells[column])[index]; }
};

struct Stage {
    Panel<BLOCK_QUERIES> queries;
    Panel<STEP> targets;
    PointTerms terms[STEP];

    // A thread's targets take two runs of four places, so that it reads their cells as two vectors.
    static DEVICE int target_at(int place) {
        return (place / (4 * LANES) * 4 + place % 4) * LANES + place / 4 % LANES;
    }

    DEVICE void accumulate(int column, Totals& totals) const {
        const int lane = threadIdx.x % LANES;
        const Four x = queries.read(column, threadIdx.x / LANES);
        const Four y[2] = {targets.read(column, lane), targets.read(column, LANES + lane)};
        UNROLLED for (int i = 0; i < ROWS; ++i) UNROLLED for (int j = 0; j < CODES; ++j) {
            const float difference = x.at[i] - y[j / 4].at[j % 4];
            totals[i][j] = fma(difference, difference, totals[i][j]);
        }
    }
};

// The first tile from `tile` on whose bit is set, or one that is at least `stop`.
DEVICE int next_marked(const int* marks, int tile, int stop) {
    for (; marks && tile < stop; tile += 32 - tile % 32) {
        const unsigned int bits = (unsigned int)marks[tile / 32] >> tile % 32;
        if (bits) return tile + __ffs(bits) - 1;
    }
    return tile;
}

// As in products.cuh. Given `marks`, only the tiles whose bits are set are visited.
template <class Take, class EndTile>
DEVICE void visit_tiles(const QueryBlock& queries, const TargetTiles& targets, int width, Take take,
                        EndTile end_tile, const int* marks = nullptr) {
    __shared__ Stage stages[2];
    const int own_column = threadIdx.x % 4 * 4, place = threadIdx.x / 4;
    const int rows[2] = {queries.point_at(queries.first + place),
                         queries.point_at(queries.first + STEP + place)};
    const auto four_of = [&](const void* points, int row, int column) {
        return *(const Four*)((const float*)points + int64(row) * width + column + own_column);
    };
    // Fill a stage, and do other work while its loads are under way.
    const auto fill = [&](Stage& stage, int first, int column, bool with_queries, auto meanwhile) {
        Four upper = {}, lower = {}, target = {};
        if (column + own_column < width) {
            const int row = min(first + Stage::target_at(place), targets.n_points - 1);
            target = four_of(targets.points, row, column);
            if (with_queries) {
                upper = four_of(queries.points, rows[0], column);
                lower = four_of(queries.points, rows[1], column);
            }
        }
        // Each thread copies a quarter of a target's terms.
        const bool exists = first + place < targets.n_points;
        int word = 0;
        if (exists) word = ((const int*)targets.terms)[int64(first) * 4 + threadIdx.x];
        meanwhile();
        if (with_queries) stage.queries.store(0, upper), stage.queries.store(STEP, lower);
        stage.targets.store(0, target);
        if (exists) {
            ((int*)stage.terms)[threadIdx.x] = word;
        } else if (own_column == 0) {
            stage.terms[place] = no_target();
        }
    };

    int tile = next_marked(marks, targets.first, targets.stop), turn = 0;
    fill(stages[0], tile * TILE, 0, true, [] {});
    bool with_queries = true;  // Queries that fit one stage stay in both.
    while (tile < targets.stop) {
        const int next_tile = next_marked(marks, tile + 1, targets.stop);
        _Pragma("unroll 1") for (int first = 0; first < TILE; first += STEP) {
            const int next = first + STEP < TILE ? tile * TILE + first + STEP : next_tile * TILE;
            Totals totals = {};
            for (int column = 0; column < width; column += DEPTH) {
                __syncthreads();  // This stage is full, and no thread still reads the other.
                const Stage& stage = stages[turn];
                const bool is_last = column + DEPTH >= width;
                const auto accumulate = [&] {
                    const int depth = min(DEPTH, width - column);
                    _Pragma("unroll 1") for (int k = 0; k < depth; ++k) stage.accumulate(k, totals);
                };
                turn ^= 1;
                fill(stages[turn], is_last ? next : tile * TILE + first,
                     is_last ? 0 : column + DEPTH, with_queries, accumulate);
                with_queries = width > DEPTH;
            }
            take(totals, stages[turn ^ 1].terms, tile, first);
        }
        end_tile(tile, next_tile);
        tile = next_tile;
    }
}
