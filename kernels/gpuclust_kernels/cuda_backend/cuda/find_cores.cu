// Walk along each row's `width` nearest until k other observations are counted. A row stands for
// `sizes` of them, and its own are at distance 0.
KERNEL find_cores(int64 n_rows, const double* distances, const int* lists, int64 width,
                  const double* sizes, int64 k, real* cores) {
    const int64 row = thread_in_grid();
    if (row >= n_rows) return;
    double counted = sizes[row] - 1, core = 0;
    for (int64 slot = row * width; counted < k && slot < (row + 1) * width; ++slot) {
        counted += sizes[lists[slot]], core = distances[slot];
    }
    cores[row] = core;
}
