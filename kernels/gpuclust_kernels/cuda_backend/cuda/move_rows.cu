#include "common.cuh"
#include "generated.cuh"

// Move weighted rows between totals[grid][label][column], with a thread for each row and column.
// `cells` are those of the listed rows, and the last column holds `unit`. Parts on one grid add
// without rounding, so the order of the atomic additions leaves no trace.
KERNEL move_rows(double* totals, int64 n_grids, int64 n_labels, int64 width, const real* cells,
                 int64 n_moves, const int64* rows, const int64* sources, const int64* targets,
                 const double* weights, const double* shifters, const double* unit) {
    const int64 move = thread_in_grid() / width, column = thread_in_grid() % width;
    if (move >= n_moves) return;

    const int64 n_columns = width - 1;
    const double cell = column < n_columns ? cells[move * n_columns + column] : *unit;
    double part, rest = cell * weights[rows[move]];
    for (int64 grid = 0; grid < n_grids && rest != 0; ++grid) {
        split(rest, shifters[grid], part, rest);
        double* sums = totals + grid * n_labels * width + column;
        if (sources[move] != NOWHERE) atomicAdd(sums + sources[move] * width, -part);
        if (targets[move] != NOWHERE) atomicAdd(sums + targets[move] * width, part);
    }
}
