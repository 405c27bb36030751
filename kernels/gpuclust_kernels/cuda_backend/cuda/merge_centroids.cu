#include "common.cuh"
#include "generated.cuh"

// Absorb each lower centroid into its higher one, with a thread for each pair.
KERNEL merge_centroids(const int64* lower, const int64* higher, int64 n_pairs, int64 n_columns,
                       const real* rows, real* offsets, const double* gap_weights, double* sizes,
                       double* spreads, double* mobilities) {
    const int64 pair = thread_in_grid();
    if (pair >= n_pairs) return;

    const int64 a = lower[pair], b = higher[pair];
    const double share = merged_share(sizes[a], sizes[b]);
    double gap = 0;
    for (int64 column = 0; column < n_columns; ++column) {
        const int64 x = a * n_columns + column, y = b * n_columns + column;
        const double difference = centroid_difference(rows[x], offsets[x], rows[y], offsets[y]);
        gap = widen_gap(gap, difference, gap_weights[column]);
        offsets[y] = real(merged_offset(share, difference, offsets[y]));
    }
    spreads[b] = merged_spread(share, gap, spreads[a], spreads[b]);
    sizes[b] += sizes[a];
    mobilities[b] = mobility(sizes[b]);
}
