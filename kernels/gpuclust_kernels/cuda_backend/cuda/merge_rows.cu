#include "common.cuh"
#include "generated.cuh"

// Merge many pairs in place, with a thread for each pair and column. No thread reads a cell that
// another writes.
//
// `turns` tells when a column's own cluster merges: its pair's number if it is the higher one,
// GONE if it is the lower one, and n_pairs if it stays as it is.
KERNEL merge_rows(real* matrix, int64 pitch, int64 n, int64 n_pairs, const int64* lower,
                  const int64* higher, const double* heights, const int64* turns,
                  const double* sizes) {
    const int64 pair = thread_in_grid() / n, column = thread_in_grid() % n;
    if (pair >= n_pairs || turns[column] <= pair) return;

    const int64 a = lower[pair], b = higher[pair], later = turns[column];
    const auto height_to = [&](int64 other) {
        return merged_height(matrix[a * pitch + other], matrix[b * pitch + other], heights[pair],
                             sizes[a], sizes[b], sizes[other]);
    };
    double height = height_to(column);
    if (later < n_pairs) {  // Between two merged clusters, the earlier pair merges first.
        height = merged_height(height_to(lower[later]), height, heights[later], sizes[lower[later]],
                               sizes[column], sizes[a] + sizes[b]);
    }
    matrix[b * pitch + column] = matrix[column * pitch + b] = real(height);
}
