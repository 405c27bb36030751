#include "tile.cuh"
#include "measure.cuh"
#include "ties.cuh"
#include "join.cuh"
#include "sums.cuh"

static_assert(TILE_QUERIES == SIDE && TILE_TARGETS == SIDE, "");

// A rounded total that is this many times a rounded limit is surely beyond it.
constexpr real BEYOND = 1 + 0x1p-20;

// A maximum needs no low part, and so takes a distance of any size.
DEVICE void keep_largest(TwoFloats& total, float value) { total.high = fmax(total.high, value); }
DEVICE void keep_largest(TwoFloats& total, TwoFloats value) { keep_largest(total, value.high); }
DEVICE void keep_largest(double& total, double value) { total = fmax(total, value); }

// A tile of the join: whole clusters of SIDE rows at most, or one larger cluster.
struct ClusterRun {
    const int64* starts;
    int64 first, count;

    DEVICE ClusterRun(const int64* all_starts, const int64* edges, int64 tile)
        : starts(all_starts + edges[tile]), first(edges[tile]), count(edges[tile + 1] - first) {}

    // Pool a cluster's rows among the WIDTH from `origin` on, whose values lie STRIDE apart.
    // The `shares` are those of the same WIDTH rows.
    template <int WIDTH, int STRIDE, class Value, class Sum>
    DEVICE void pool(int cluster, int64 origin, const Value* values, const Sum* shares,
                     bool is_largest, Sum& total) const {
        if (cluster >= count) return;
        const int stop = lesser(starts[cluster + 1] - origin, WIDTH);
        _Pragma("unroll 1") for (int row = max(starts[cluster] - origin, 0LL); row < stop; ++row) {
            if (is_largest) {
                keep_largest(total, values[row * STRIDE]);
            } else {
                add_product(total, shares[row], Sum(values[row * STRIDE]));
            }
        }
    }

    DEVICE Side rows() const { return {nullptr, starts[0], starts[count]}; }
};

// Both attempts take the same shared memory, which leaves Turing room for a second block.
struct Workspace {
    template <class Sum>
    struct Sums {
        Sum by_targets[DOWN][SIDE + 1], shares[2][SIDE];
    };

    real by_rows[DOWN][SIDE + 1];
    union {
        Sums<TwoFloats> narrow;
        Sums<double> wide;
    };

    DEVICE Sums<TwoFloats>& sums_like(TwoFloats) { return narrow; }
    DEVICE Sums<double>& sums_like(double) { return wide; }
};

// Pool all the rows' distances into a thread's `totals`, for SPAN x SPAN pairs of clusters.
template <class Sum>
DEVICE void pool_rows(const Features& features, const ClusterRun& queries, const ClusterRun& targets,
                      const double* shares, bool is_largest, const PairList& list,
                      Workspace& space, Sum (&totals)[SPAN][SPAN]) {
    auto& by_rows = space.by_rows;
    auto& [by_targets, tile_shares] = space.sums_like(Sum{});
    const int down = threadIdx.x / ACROSS, across = threadIdx.x % ACROSS;
    Tile tile = {queries.rows(), targets.rows()};
    while (tile.queries.first < tile.queries.stop) {
        real distances[SPAN][SPAN];
        measure(features, tile, distances);  // Its barriers end all reading of the last tile.
        if (const int place = threadIdx.x; place < SIDE) {
            tile_shares[0][place] = Sum(shares[tile.queries.row(tile.queries.first + place)]);
            tile_shares[1][place] = Sum(shares[tile.targets.row(tile.targets.first + place)]);
        }
        FOR_SPAN(strip) {  // DOWN rows are pooled by target, and then by query.
            FOR_SPAN(j) {
                const real distance = by_rows[down][across + j * ACROSS] = distances[strip][j];
                if (distance < real(infinity()) || !tile.holds(strip, j)) continue;
                if (tile.query(strip) != tile.target(j)) list.flag_not_finite();
            }
            __syncthreads();
            for (int b = across; b < targets.count; b += ACROSS) {
                Sum total = {};
                targets.pool<SIDE, 1>(b, tile.targets.first, by_rows[down], tile_shares[1],
                                      is_largest, total);
                by_targets[down][b] = total;
            }
            __syncthreads();
            FOR_SPAN(i) FOR_SPAN(j) {
                if (across + j * ACROSS >= targets.count) continue;
                queries.pool<DOWN, SIDE + 1>(down + i * DOWN, tile.queries.first + strip * DOWN,
                                             &by_targets[0][across + j * ACROSS],
                                             tile_shares[0] + strip * DOWN, is_largest, totals[i][j]);
            }
        }
        tile.targets.first += SIDE;
        if (tile.targets.first < tile.targets.stop) continue;
        tile.targets.first = targets.starts[0], tile.queries.first += SIDE;
    }
}

// Pool the distances between two runs of clusters, always in the same order. Write them to both
// triangles of `square` if there is one, and otherwise list the wanted pairs by their `ids`.
//
// Two clusters that both have a place in `large_places` are looked up in `large_square`.
RESIDENT_KERNEL(RESIDENT)
pool_pairs(const real* cells, const real*, const real* parameters, const int64* block_ends,
           const int64* starts, const double* shares, int64 is_largest, const int64* edges,
           int64 n_tiles, const int64* ids, const int64* large_places,
           const double* large_square, int64 n_large, real* square, const int64* numbers,
           int64 first_number, BAND_PARAMETERS, HEAP_PARAMETERS, LIST_PARAMETERS) {
    const TilePair pair = tile_pair(listed(numbers, first_number + blockIdx.x), BAND_ARGUMENTS);
    if (pair.target >= n_tiles) return;
    const ClusterRun queries(starts, edges, pair.query), targets(starts, edges, pair.target);
    if (pair.query == pair.target && queries.count == 1) return;

    const PairList list = {LIST_ARGUMENTS};
    const int64 n_clusters = edges[n_tiles];
    const auto report = [&](int64 a, int64 b, auto total) {
        if (square) {
            square[a * n_clusters + b] = square[b * n_clusters + a] = narrowed(total);
        } else if (Heaps{HEAP_ARGUMENTS}.wants_pair(ids[a], ids[b], widened(total), true)) {
            list.append(ids[a], ids[b], widened(total));
        }
    };
    if (n_large && large_places[pair.query] != GONE && large_places[pair.target] != GONE) {
        const int64 cell = large_places[pair.query] * n_large + large_places[pair.target];
        if (threadIdx.x == 0) report(queries.first, targets.first, large_square[cell]);
        return;
    }
    __shared__ Workspace space;
    __shared__ real tile_limits[2][SIDE];  // Each is converted once.
    if (const int place = threadIdx.x; place < SIDE && !square) {
        tile_limits[0][place] = limits[ids[queries.first + lesser(place, queries.count - 1)]];
        tile_limits[1][place] = limits[ids[targets.first + lesser(place, targets.count - 1)]];
    }
    sum_accurately([&](auto zero) {
        decltype(zero) totals[SPAN][SPAN] = {};
        const Features features = {{cells}, {cells}, parameters, block_ends};
        pool_rows(features, queries, targets, shares, is_largest, list, space, totals);
        bool has_failed = false;
        FOR_SPAN(i) FOR_SPAN(j) has_failed |= !is_usable(totals[i][j]);
        if (__syncthreads_or(has_failed)) return false;

        FOR_SPAN(i) FOR_SPAN(j) {
            const int a = threadIdx.x / ACROSS + i * DOWN, b = threadIdx.x % ACROSS + j * ACROSS;
            if (a >= queries.count || b >= targets.count) continue;
            if (queries.first + a >= targets.first + b) continue;
            const real limit = square ? infinite() : fmax(tile_limits[0][a], tile_limits[1][b]);
            if (narrowed(totals[i][j]) > BEYOND * limit) continue;
            report(queries.first + a, targets.first + b, totals[i][j]);
        }
        return true;
    });
}
