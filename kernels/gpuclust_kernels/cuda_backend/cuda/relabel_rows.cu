// Apply the search for a run of the listed rows: set their labels and slacks, count the changes
// in the clusters' sizes, and note in `sources` where each came from. assignment.py defines slack.
KERNEL relabel_rows(const int64* rows, int64 first, int64 n_queries, const double* heights,
                    const int64* partners, const int* candidates, const float* bounds,
                    double least_length, double margin, double underflow, int64* labels,
                    double* slacks, double* size_changes, int64* sources, bool* moved) {
    const int64 query = thread_in_grid();
    if (query >= n_queries) return;

    const int64 row = listed(rows, first + query), source = labels[row], target = partners[query];
    bounds += query * (LENGTH + 1);
    const float others = fmin(bounds[candidates[query * LENGTH] == target], bounds[LENGTH]);
    slacks[row] = sqrt(fmax(others, 0.0f)) * least_length - heights[query] * margin - underflow;
    sources[first + query] = source, moved[first + query] = source != target;
    if (source == target) return;

    labels[row] = target;
    atomicAdd(size_changes + target, 1.0);
    if (source != NOWHERE) atomicAdd(size_changes + source, -1.0);
}
