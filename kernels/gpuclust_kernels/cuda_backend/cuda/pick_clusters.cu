// Turn sums[row][piece] into found[2][row], as `Backend.own_and_nearest` describes, with a warp for
// each row. Cluster c has the listed pieces from edges[c] to edges[c + 1]. One that may not be the
// nearest has a size of 0.
KERNEL pick_clusters(const double* sums, int64 n_rows, int64 n_pieces, const int64* own_clusters,
                     const int64* pieces, const int64* edges, const int64* sizes, int64 n_clusters,
                     double* found) {
    const int64 row = thread_in_grid() / WARP;
    if (row >= n_rows) return;

    double own = 0, nearest = infinity();
    for (int64 cluster = threadIdx.x % WARP; cluster < n_clusters; cluster += WARP) {
        double total = 0;
        for (int64 entry = edges[cluster]; entry < edges[cluster + 1]; ++entry) {
            total += sums[row * n_pieces + pieces[entry]];
        }
        if (cluster == own_clusters[row] || total == infinity()) {
            own += total;
        } else if (sizes[cluster]) {
            nearest = fmin(nearest, total / sizes[cluster]);
        }
    }
    own = sum_of_lanes<WARP>(own);
    for (int distance = WARP / 2; distance; distance /= 2) {
        nearest = fmin(nearest, of_other_lane(nearest, distance));
    }
    if (threadIdx.x % WARP == 0) found[row] = own, found[n_rows + row] = nearest;
}
