// Run a metric's `step`, `join` and `finish` over a tile.

constexpr int DEPTH = 64 / sizeof(real);  // The columns in shared memory at a time.

// Row-major tables. A cell has one part, or two for a centroid's row and offset.
struct Features {
    const real* queries[N_PARTS];
    const real* targets[N_PARTS];
    const real* parameters;   // A row for each column.
    const int64* block_ends;  // Where the columns of each step end.
};

template <int ROWS>
using Panel = real[DEPTH][ROWS + 1][N_PARTS];  // The spare row spreads a column over the banks.
using Totals = real[SPAN][SPAN][N_TOTALS];

struct Panels {
    Panel<TILE_QUERIES> queries;
    Panel<TILE_TARGETS> targets;
};

template <int ROWS>
DEVICE void stage(Panel<ROWS>& panel, const real* const* parts, const Side& side, int64 n_columns,
                  int64 first_column, int depth) {
    const int k = threadIdx.x % DEPTH;
    if (k >= depth) return;
    for (int row = threadIdx.x / DEPTH; row < ROWS; row += THREADS / DEPTH) {
        const int64 cell = side.row(side.first + row) * n_columns + first_column + k;
        for (int part = 0; part < N_PARTS; ++part) panel[k][row][part] = parts[part][cell];
    }
}

template <int BLOCK>
DEVICE void take_in_run(const Features& features, const Tile& tile, Panels& panels, int64 first,
                        int64 stop, Totals& run) {
    const int64 n_columns = features.block_ends[N_BLOCKS - 1];
    const int down = threadIdx.x / ACROSS, across = threadIdx.x % ACROSS;
    for (int64 column = first; column < stop; column += DEPTH) {
        const int depth = lesser(DEPTH, stop - column);
        __syncthreads();
        stage<TILE_QUERIES>(panels.queries, features.queries, tile.queries, n_columns, column,
                            depth);
        stage<TILE_TARGETS>(panels.targets, features.targets, tile.targets, n_columns, column,
                            depth);
        __syncthreads();
        for (int k = 0; k < depth; ++k) {
            const real* parameters = features.parameters + (column + k) * N_PARAMETERS;
            FOR_SPAN(i) FOR_SPAN(j) {
                step<BLOCK>(run[i][j], panels.queries[k][down + i * DOWN],
                            panels.targets[k][across + j * ACROSS], parameters);
            }
        }
    }
}

template <int BLOCK>
DEVICE void take_in_blocks(const Features& features, const Tile& tile, Panels& panels, int64 start,
                           Totals& totals) {
    const int64 end = features.block_ends[BLOCK];
    for (int64 first = start; first < end; first += FEATURES_PER_RUN) {
        Totals run = {};
        take_in_run<BLOCK>(features, tile, panels, first, lesser(first + FEATURES_PER_RUN, end),
                           run);
        if (first == 0) {
            FOR_SPAN(i) FOR_SPAN(j) {
                for (int t = 0; t < N_TOTALS; ++t) totals[i][j][t] = run[i][j][t];
            }
        } else {
            FOR_SPAN(i) FOR_SPAN(j) join(totals[i][j], run[i][j], features.parameters);
        }
    }
    if constexpr (BLOCK + 1 < N_BLOCKS)
        take_in_blocks<BLOCK + 1>(features, tile, panels, end, totals);
}

// Every thread of the block must call this.
template <class Distance>
DEVICE void measure(const Features& features, const Tile& tile, Distance (&distances)[SPAN][SPAN]) {
    __shared__ Panels panels;
    Totals totals = {};
    take_in_blocks<0>(features, tile, panels, 0, totals);
    FOR_SPAN(i) FOR_SPAN(j) distances[i][j] = finish(totals[i][j], features.parameters);
}

// One thread measures one pair of a measure with one step, to the same bits as `measure`.
DEVICE real measure_pair(const Features& features, int64 query, int64 target) {
    const int64 n_columns = features.block_ends[0];
    real totals[N_TOTALS] = {};
    for (int64 first = 0; first < n_columns; first += FEATURES_PER_RUN) {
        real run[N_TOTALS] = {}, x[N_PARTS], y[N_PARTS];
        const int64 stop = lesser(first + FEATURES_PER_RUN, n_columns);
        for (int64 column = first; column < stop; ++column) {
            for (int part = 0; part < N_PARTS; ++part) {
                x[part] = features.queries[part][query * n_columns + column];
                y[part] = features.targets[part][target * n_columns + column];
            }
            step<0>(run, x, y, features.parameters + column * N_PARAMETERS);
        }
        if (first == 0) {
            for (int t = 0; t < N_TOTALS; ++t) totals[t] = run[t];
        } else {
            join(totals, run, features.parameters);
        }
    }
    return finish(totals, features.parameters);
}
