#include "common.cuh"
#include "generated.cuh"
#include "tile.cuh"
#include "filter.cuh"

constexpr int DEPTH = 16;  // The columns in shared memory at a time.
constexpr int HALF = TILE_SIDE / 2;

static_assert(ACROSS == LANES && DOWN == LANES && SPAN == 8 && TILE_TARGETS == TILE_SIDE, "");

// One side of a tile in shared memory. A thread's eight entries, which lie LANES apart in their
// list, take two runs of four places, so that it reads them as two vectors.
struct Panel {
    alignas(16) float cells[DEPTH][TILE_SIDE + 4];
    Traits traits[TILE_SIDE];
    int64 tags[TILE_SIDE];
    int rows[TILE_SIDE];
};

DEVICE int place_of(int lane, int i) { return i / 4 * HALF + lane * 4 + i % 4; }

// Brings a thread's part of a panel through registers, so that loading overlaps arithmetic.
// Four threads share two places, and each takes four columns of both.
struct Loader {
    int64 rows[2];
    Four cells[2];
    Traits traits;
    int64 tag;

    static DEVICE int place(int half) { return half * HALF + threadIdx.x / 4; }
    static DEVICE int entry(int half) {
        return half * HALF + threadIdx.x / 4 % 4 * LANES + threadIdx.x / 16;
    }
    DEVICE int64 described() const { return threadIdx.x % 2 ? rows[1] : rows[0]; }

    DEVICE void fetch_cells(const float* points, int64 width, int64 first_column) {
        const int64 column = lesser(first_column + threadIdx.x % 4 * 4, width - 4);
        cells[0] = *(const Four*)(points + rows[0] * width + column);
        cells[1] = *(const Four*)(points + rows[1] * width + column);
    }
    DEVICE void fetch_traits(const float* all_traits, const int64* tags) {
        traits = ((const Traits*)all_traits)[described()];
        tag = listed(tags, described());
    }
    DEVICE void store_cells(Panel& panel) const {
        UNROLLED for (int k = 0; k < 4; ++k) {
            panel.cells[threadIdx.x % 4 * 4 + k][place(0)] = cells[0].at[k];
            panel.cells[threadIdx.x % 4 * 4 + k][place(1)] = cells[1].at[k];
        }
    }
    DEVICE void store_traits(Panel& panel, const Side& side) {
        const int half = threadIdx.x % 4;
        if (half > 1) return;
        if (side.first + entry(half) >= side.stop) traits.base = float(infinity());
        panel.traits[place(half)] = traits;
        panel.tags[place(half)] = tag;
        panel.rows[place(half)] = described();
    }
};

DEVICE void take_in_column(const float* query_cells, const float* target_cells,
                           float (&totals)[SPAN][SPAN]) {
    const Four *xs = (const Four*)query_cells + threadIdx.x / LANES,
               *ys = (const Four*)target_cells + threadIdx.x % LANES;
    const Four x[2] = {xs[0], xs[HALF / 4]}, y[2] = {ys[0], ys[HALF / 4]};
    FOR_SPAN(i) FOR_SPAN(j) {
        const float a = x[i / 4].at[i % 4], b = y[j / 4].at[j % 4];
        totals[i][j] = BY_PRODUCTS ? fma(a, b, totals[i][j]) : fma(a - b, a - b, totals[i][j]);
    }
}

// The first tile from `tile` on whose bit is set, or one that is at least `stop`.
DEVICE int64 next_marked(const int* marks, int64 tile, int64 stop) {
    for (; marks && tile < stop; tile += 32 - tile % 32) {
        const unsigned int bits = (unsigned int)marks[tile / 32] >> tile % 32;
        if (bits) return tile + __ffs(bits) - 1;
    }
    return tile;
}

// Bound all pairs of a tile of queries and a share of the targets, and write each thread's drafts.
// `limits`, if given, are the highest floors wanted, and `marks` has a row of bits for each tile of
// queries that names the tiles of targets within those limits. Tags act as in search.cuh.
KERNEL screen_points(const float* query_points, const float* query_traits, const int64* queries,
                     int64 first_query, int64 stop_query, const int64* query_tags,
                     const float* target_points, const float* target_traits, const int64* targets,
                     int64 n_targets, const int64* target_tags, int64 lower_only, int64 width,
                     const float* limits, const int* marks, int64 n_shares, void* all_drafts) {
    __shared__ Panel left, right;
    const int down = threadIdx.x / LANES, across = threadIdx.x % LANES;
    const int64 n_tiles = groups_of(n_targets, TILE_SIDE), share = blockIdx.x % n_shares;
    const int64 stop_tile = (share + 1) * n_tiles / n_shares;
    const Side own = {queries, first_query + blockIdx.x / n_shares * TILE_SIDE, stop_query};
    const auto side_of = [&](int64 tile) { return Side{targets, tile * TILE_SIDE, n_targets}; };
    const auto row_in = [](const Side& side, int half) {
        return side.row(side.first + Loader::entry(half));
    };
    if (marks) marks += blockIdx.x / n_shares * groups_of(n_tiles, 32);
    int64 tile = next_marked(marks, share * n_tiles / n_shares, stop_tile);

    Draft drafts[SPAN];
    FOR_SPAN(i) {
        const int64 query = lesser(own.first + down + i * LANES, stop_query - 1);
        drafts[i] = empty_draft(limits ? limits[query] : float(infinity()));
    }
    Loader x = {{row_in(own, 0), row_in(own, 1)}};
    Loader y = {{row_in(side_of(tile), 0), row_in(side_of(tile), 1)}};
    x.fetch_traits(query_traits, query_tags);
    if (!query_tags) x.tag = GONE;
    x.store_traits(left, own);
    x.fetch_cells(query_points, width, 0);
    y.fetch_traits(target_traits, target_tags);
    y.fetch_cells(target_points, width, 0);

    while (tile < stop_tile) {
        const int64 next = next_marked(marks, tile + 1, stop_tile);
        const int64 next_rows[2] = {row_in(side_of(next), 0), row_in(side_of(next), 1)};
        float totals[SPAN][SPAN] = {};
        for (int64 column = 0; column < width; column += DEPTH) {
            __syncthreads();
            x.store_cells(left);
            y.store_cells(right);
            if (column == 0) y.store_traits(right, side_of(tile));
            __syncthreads();
            const bool is_last = column + DEPTH >= width;
            if (is_last) {
                y.rows[0] = next_rows[0], y.rows[1] = next_rows[1];
                y.fetch_traits(target_traits, target_tags);
            }
            x.fetch_cells(query_points, width, is_last ? 0 : column + DEPTH);
            y.fetch_cells(target_points, width, is_last ? 0 : column + DEPTH);
            const int depth = lesser(DEPTH, width - column);
            for (int first = 0; first < depth; first += 4) {
                UNROLLED for (int k = 0; k < 4; ++k) {
                    take_in_column(left.cells[first + k], right.cells[first + k], totals);
                }
            }
        }
        Traits others[SPAN];
        FOR_SPAN(j) others[j] = right.traits[place_of(across, j)];
        FOR_SPAN(i) {
            const Traits traits = left.traits[place_of(down, i)];
            float bounds[SPAN], least = float(infinity());
            FOR_SPAN(j) bounds[j] = lower_bound(totals[i][j], traits, others[j]);
            FOR_SPAN(j) least = fmin(least, bounds[j]);
            if (!(least < drafts[i].floor)) continue;
            const int64 tag = left.tags[place_of(down, i)];
            FOR_SPAN(j) {
                const int place = place_of(across, j);
                if (!(bounds[j] < drafts[i].floor)) continue;
                const bool eligible = is_eligible(right.tags[place], tag, lower_only);
                drafts[i].offer(eligible ? bounds[j] : float(infinity()), right.rows[place]);
            }
        }
        tile = next;
    }
    FOR_SPAN(i) {
        const int64 query = own.first + down + i * LANES;
        if (query >= stop_query) continue;
        ((Draft*)all_drafts)[draft_slot(query - first_query, share, n_shares)] = drafts[i];
    }
}
