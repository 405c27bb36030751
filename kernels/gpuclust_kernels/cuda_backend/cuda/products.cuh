// The products of a block's queries with a run of targets, on tensor cores.
//
// A warp takes 32 queries. Four threads split each query, and each thread serves ROWS of them.
// Targets pass through shared memory in stages of TILE points by DEPTH columns, and a warp holds
// its products with STEP of them at a time. Rows wider than DEPTH are STREAMED in several stages.
constexpr int LANES = 4, ROWS = 4;
constexpr int CHUNKS = DEPTH / 32;
constexpr int CODES = STEP / LANES, BLOCK_QUERIES = THREADS;

static_assert(!STREAMED || STEP == TILE, "Products are held until their last column.");

// A thread's quarter of 32 columns. The order of columns is not the instruction's, but it is the
// same for both factors, so rows need no rearranging.
struct alignas(16) Piece {
    unsigned int words[4];
};

struct Stage {
    Piece pieces[CHUNKS][TILE][LANES];
    PointTerms terms[TILE];

    DEVICE void start_loading(const Piece* points, const PointTerms* all_terms, int n_points,
                              int pieces_per_row, int first, int part) {
        UNROLLED for (int pass = 0; pass < TILE * LANES / THREADS; ++pass) {
            const int entry = pass * (THREADS / LANES) + threadIdx.x / LANES;
            const Piece* row = points + int64(min(first + entry, n_points - 1)) * pieces_per_row;
            UNROLLED for (int chunk = 0; chunk < CHUNKS; ++chunk) {
                const int piece = (part * CHUNKS + chunk) * LANES + threadIdx.x % LANES;
                start_copy(&pieces[chunk][entry][threadIdx.x % LANES], row + piece);
            }
        }
        if (threadIdx.x >= TILE) return;
        if (first + threadIdx.x < n_points) {
            start_copy(terms + threadIdx.x, all_terms + first + threadIdx.x);
        } else {
            terms[threadIdx.x] = no_target();
        }
    }
};

struct Factors {
    Piece pieces[CHUNKS][ROWS];

    DEVICE void load(const Piece* const (&rows)[ROWS], int part) {
        UNROLLED for (int chunk = 0; chunk < CHUNKS; ++chunk) {
            UNROLLED for (int i = 0; i < ROWS; ++i) {
                pieces[chunk][i] = rows[i][(part * CHUNKS + chunk) * LANES];
            }
        }
    }
};

// Of each eight targets a thread has two, for two pairs of queries.
using Totals = float[STEP / 8][ROWS / 2][4];

struct TargetOfCode {
    DEVICE int operator()(int code) const {
        return code / 2 * 8 + threadIdx.x % LANES * 2 + code % 2;
    }
};

DEVICE void multiply(const Factors& queries, const Stage& stage, int first, Totals& products) {
    UNROLLED for (int chunk = 0; chunk < CHUNKS; ++chunk) {
        UNROLLED for (int group = 0; group < STEP / 8; ++group) {
            const int entry = first + group * 8 + threadIdx.x % WARP / LANES;
            const Piece y = stage.pieces[chunk][entry][threadIdx.x % LANES];
            UNROLLED for (int k = 0; k < 4; k += 2) {
                UNROLLED for (int pair = 0; pair < ROWS / 2; ++pair) {
                    const Piece &a = queries.pieces[chunk][2 * pair],
                                &b = queries.pieces[chunk][2 * pair + 1];
                    multiply_tiles(products[group][pair], a.words[k], b.words[k], a.words[k + 1],
                                   b.words[k + 1], y.words[k], y.words[k + 1]);
                }
            }
        }
    }
}

// A thread's product of its query i and the target that has this code within a step.
DEVICE float total_of(const Totals& products, int i, int code) {
    return products[code / 2][i / 2][i % 2 * 2 + code % 2];
}

// A block's THREADS entries of a list of queries, which ends at `stop`.
struct QueryBlock {
    const void* points;
    const int64* positions;
    int64 first, stop;

    DEVICE int64 warp_start() const { return first + threadIdx.x / WARP * WARP; }
    static DEVICE int place(int i) {
        return threadIdx.x / WARP * WARP + i * 8 + threadIdx.x % WARP / LANES;
    }
    DEVICE int64 entry(int i) const { return first + place(i); }
    DEVICE int64 point(int i) const { return listed(positions, lesser(entry(i), stop - 1)); }
};

// Call `take(products, terms, tile, first)` for the STEP targets from each `first` of each tile,
// and then `end_tile(tile, next_tile)`. A barrier comes before each tile, and a warp without queries
// takes nothing. There must be a tile, and every thread of the block must call this.
template <class Take, class EndTile>
DEVICE void visit_tiles(const QueryBlock& queries, const TargetTiles& targets, int width, Take take,
                        EndTile end_tile) {
    __shared__ Stage stages[2];
    const int n_parts = STREAMED ? width / DEPTH : 1, pieces_per_row = n_parts * CHUNKS * LANES;
    const bool has_queries = queries.warp_start() < queries.stop;
    const auto start_loading = [&](Stage& stage, int tile, int part) {
        stage.start_loading((const Piece*)targets.points, (const PointTerms*)targets.terms,
                            targets.n_points, pieces_per_row, tile * TILE, part);
    };
    start_loading(stages[0], targets.first, 0);

    const Piece* rows[ROWS];
    UNROLLED for (int i = 0; i < ROWS; ++i) {
        rows[i] = (const Piece*)queries.points + queries.point(i) * pieces_per_row;
        rows[i] += threadIdx.x % LANES;
    }
    Factors factors, next_factors;
    next_factors.load(rows, 0);

    int turn = 0;
    for (int tile = targets.first; tile < targets.stop; ++tile) {
        // The next stage travels while this one is worked on.
        const auto arrived = [&](int part) -> const Stage& {
            const bool is_last = part + 1 == n_parts;
            finish_copies();
            __syncthreads();
            const int next_tile = tile + is_last, next_part = is_last ? 0 : part + 1;
            turn ^= 1;
            if (next_tile < targets.stop) start_loading(stages[turn], next_tile, next_part);
            factors = next_factors;
            if (STREAMED) next_factors.load(rows, next_part);
            return stages[turn ^ 1];
        };
        Totals products = {};
        for (int part = 0; part + 1 < n_parts; ++part) {
            const Stage& stage = arrived(part);
            if (has_queries) multiply(factors, stage, 0, products);
        }
        const Stage& stage = arrived(n_parts - 1);
        _Pragma("unroll 1") for (int first = 0; has_queries && first < TILE; first += STEP) {
            if (!STREAMED) {
                for (auto& group : products) for (auto& pair : group) for (float& x : pair) x = 0;
            }
            multiply(factors, stage, first, products);
            take(products, stage.terms + first, tile, first);
        }
        end_tile(tile, tile + 1);
    }
}
