// Run a metric's `step`, `join` and `finish` over a tile. Its columns pass through shared memory in
// stages, and the next stage travels to registers while this one is worked on.

constexpr int DEPTH = 64 / sizeof(real);  // The columns in shared memory at a time.

// With one pair for each thread, a stage has too little arithmetic to hide its many loads behind.
constexpr bool FETCHES_AHEAD = SPAN > 1;

// Row-major tables. A cell has one part, or two for a centroid's row and offset.
struct Features {
    const real* queries[N_PARTS];
    const real* targets[N_PARTS];
    const real* parameters;   // A row for each column.
    const int64* block_ends;  // Where the columns of each step end.
};

// Where totals would not fit in registers, a thread takes its queries in several passes.
constexpr int TOTALS_BYTES = N_TOTALS * sizeof(real);
constexpr int PASS = HEIGHT == 1 || TOTALS_BYTES <= 16 ? HEIGHT : TOTALS_BYTES <= 32 ? 2 : 1;
#define FOR_PASS(index) UNROLLED for (int index = 0; index < PASS; ++index)

using Totals = real[PASS][SPAN][N_TOTALS];

// One side of a tile, for WIDTH threads that have COUNT rows each.
template <int WIDTH, int COUNT>
struct Panel {
    static constexpr int CELLS = COUNT * sizeof(real) < 16 ? COUNT : 16 / sizeof(real);

    // Some of a thread's cells of one column. They lie side by side, to be read as one vector.
    struct alignas(CELLS * sizeof(real)) Strip {
        real at[CELLS];
    };

    // The spare strip spreads a row over the banks.
    Strip strips[N_PARTS][DEPTH][COUNT / CELLS * WIDTH + 1];

    static constexpr int PLACES = WIDTH * COUNT, STRIDE = THREADS / DEPTH;
    static constexpr int N_LOADS = (PLACES + STRIDE - 1) / STRIDE;

    // The row of each place. Rows are fewer than 2^31, and so are columns.
    int rows[PLACES];

    // This thread's cells on their way.
    struct Cargo {
        real cells[N_PARTS][N_LOADS];
    };

    static DEVICE int place(int load) { return threadIdx.x / DEPTH + load * STRIDE; }
    static DEVICE bool exists(int load) { return PLACES % STRIDE == 0 || place(load) < PLACES; }

    DEVICE void list_rows(const Side& side) {
        static_assert(PLACES <= THREADS, "A thread lists one row.");
        const int strip = threadIdx.x / CELLS, i = strip / WIDTH * CELLS + threadIdx.x % CELLS;
        if (i < COUNT) rows[threadIdx.x] = side.row(side.first + strip % WIDTH + i * WIDTH);
    }

    DEVICE void fetch(const real* const* parts, int n_columns, int column, Cargo& cargo) const {
        UNROLLED for (int load = 0; load < N_LOADS; ++load) {
            if (!exists(load)) continue;
            const int64 cell = int64(rows[place(load)]) * n_columns + column;
            UNROLLED for (int part = 0; part < N_PARTS; ++part) {
                cargo.cells[part][load] = parts[part][cell];
            }
        }
    }

    DEVICE void store(const Cargo& cargo) {
        UNROLLED for (int part = 0; part < N_PARTS; ++part) {
            UNROLLED for (int load = 0; load < N_LOADS; ++load) {
                if (!exists(load)) continue;
                Strip& strip = strips[part][threadIdx.x % DEPTH][place(load) / CELLS];
                strip.at[place(load) % CELLS] = cargo.cells[part][load];
            }
        }
    }

    DEVICE void read(int k, int lane, real (&cells)[COUNT][N_PARTS]) const {
        UNROLLED for (int part = 0; part < N_PARTS; ++part) {
            UNROLLED for (int first = 0; first < COUNT; first += CELLS) {
                const Strip strip = strips[part][k][first / CELLS * WIDTH + lane];
                UNROLLED for (int i = 0; i < CELLS; ++i) cells[first + i][part] = strip.at[i];
            }
        }
    }
};

using QueryPanel = Panel<DOWN, HEIGHT>;
using TargetPanel = Panel<ACROSS, SPAN>;

// What the threads of a block share, and what each needs to fill it.
struct Staging {
    QueryPanel& queries;
    TargetPanel& targets;
    QueryPanel::Cargo query_cargo;
    TargetPanel::Cargo target_cargo;
    int n_columns;

    // Start the loads of the stage that begins at this column. Only `store` waits for them.
    DEVICE void fetch_ahead(const Features& features, int first) {
        const int column = first + threadIdx.x % DEPTH;
        if (!FETCHES_AHEAD || column >= n_columns) return;
        queries.fetch(features.queries, n_columns, column, query_cargo);
        targets.fetch(features.targets, n_columns, column, target_cargo);
    }

    DEVICE void store(const Features& features, int first) {
        const int column = first + threadIdx.x % DEPTH;
        if (!FETCHES_AHEAD) queries.fetch(features.queries, n_columns, column, query_cargo);
        queries.store(query_cargo);
        if (!FETCHES_AHEAD) targets.fetch(features.targets, n_columns, column, target_cargo);
        targets.store(target_cargo);
    }
};

template <int BLOCK, int FIRST_QUERY>
DEVICE void accumulate_run(const Features& features, Staging& place, int first, int stop,
                           Totals& run) {
    for (int column = first; column < stop; column += DEPTH) {
        const int depth = min(DEPTH, stop - column);
        __syncthreads();
        if (threadIdx.x % DEPTH < depth) place.store(features, column);
        __syncthreads();
        place.fetch_ahead(features, column + depth);
        for (int k = 0; k < depth; ++k) {
            const real* parameters = features.parameters + int64(column + k) * N_PARAMETERS;
            real x[HEIGHT][N_PARTS], y[SPAN][N_PARTS];
            place.queries.read(k, threadIdx.x / ACROSS, x);
            place.targets.read(k, threadIdx.x % ACROSS, y);
            FOR_PASS(i) FOR_SPAN(j) step<BLOCK>(run[i][j], x[FIRST_QUERY + i], y[j], parameters);
        }
    }
}

template <int BLOCK, int FIRST_QUERY>
DEVICE void accumulate_blocks(const Features& features, Staging& place, int start, Totals& totals) {
    const int end = features.block_ends[BLOCK];
    for (int first = start; first < end; first += FEATURES_PER_RUN) {
        Totals run = {};
        const int stop = min(first + FEATURES_PER_RUN, end);
        accumulate_run<BLOCK, FIRST_QUERY>(features, place, first, stop, run);
        if (first == 0) {
            FOR_PASS(i) FOR_SPAN(j) {
                for (int t = 0; t < N_TOTALS; ++t) totals[i][j][t] = run[i][j][t];
            }
        } else {
            FOR_PASS(i) FOR_SPAN(j) join(totals[i][j], run[i][j], features.parameters);
        }
    }
    if constexpr (BLOCK + 1 < N_BLOCKS) {
        accumulate_blocks<BLOCK + 1, FIRST_QUERY>(features, place, end, totals);
    }
}

template <int FIRST_QUERY, class Distance>
DEVICE void measure_passes(const Features& features, Staging& place,
                           Distance (&distances)[HEIGHT][SPAN]) {
    Totals totals = {};
    place.fetch_ahead(features, 0);
    accumulate_blocks<0, FIRST_QUERY>(features, place, 0, totals);
    FOR_PASS(i) FOR_SPAN(j) {
        distances[FIRST_QUERY + i][j] = finish(totals[i][j], features.parameters);
    }
    if constexpr (FIRST_QUERY + PASS < HEIGHT) {
        measure_passes<FIRST_QUERY + PASS>(features, place, distances);
    }
}

// Every thread of the block must call this.
template <class Distance>
DEVICE void measure(const Features& features, const Tile& tile, Distance (&distances)[HEIGHT][SPAN]) {
    __shared__ QueryPanel queries;
    __shared__ TargetPanel targets;
    // An earlier call read its rows for the last time before its last barrier.
    queries.list_rows(tile.queries), targets.list_rows(tile.targets);
    __syncthreads();
    Staging place = {queries, targets, {}, {}, int(features.block_ends[N_BLOCKS - 1])};
    measure_passes<0>(features, place, distances);
}

// Accumulate a run of one pair's columns, which are read COUNT at a time.
template <int COUNT>
DEVICE void accumulate_pair(const Features& features, int64 query_start, int64 target_start,
                            int64 first, int64 stop, real (&run)[N_TOTALS]) {
    struct alignas(COUNT * sizeof(real)) Cells {
        real at[COUNT];
    };
    _Pragma("unroll 4") for (int64 column = first; column < stop; column += COUNT) {
        Cells xs[N_PARTS], ys[N_PARTS];
        UNROLLED for (int part = 0; part < N_PARTS; ++part) {
            xs[part] = *(const Cells*)(features.queries[part] + query_start + column);
            ys[part] = *(const Cells*)(features.targets[part] + target_start + column);
        }
        UNROLLED for (int k = 0; k < COUNT; ++k) {
            real x[N_PARTS], y[N_PARTS];
            UNROLLED for (int part = 0; part < N_PARTS; ++part) {
                x[part] = xs[part].at[k], y[part] = ys[part].at[k];
            }
            step<0>(run, x, y, features.parameters + (column + k) * N_PARAMETERS);
        }
    }
}

// One thread measures one pair of a measure with one step, to the same bits as `measure`. The
// threads of a warp read different rows, so a load costs the same whether it takes 4 bytes or 16.
DEVICE real measure_pair(const Features& features, int64 query, int64 target) {
    const int64 n_columns = features.block_ends[0];
    int64 address_bits = n_columns * sizeof(real);
    UNROLLED for (int part = 0; part < N_PARTS; ++part) {
        address_bits |= int64(features.queries[part]) | int64(features.targets[part]);
    }
    real totals[N_TOTALS] = {};
    for (int64 first = 0; first < n_columns; first += FEATURES_PER_RUN) {
        real run[N_TOTALS] = {};
        const int64 x = query * n_columns, y = target * n_columns;
        const int64 stop = lesser(first + FEATURES_PER_RUN, n_columns);
        if (address_bits % 16) {
            accumulate_pair<1>(features, x, y, first, stop, run);
        } else {
            accumulate_pair<16 / sizeof(real)>(features, x, y, first, stop, run);
        }
        if (first == 0) {
            for (int t = 0; t < N_TOTALS; ++t) totals[t] = run[t];
        } else {
            join(totals, run, features.parameters);
        }
    }
    return finish(totals, features.parameters);
}
