#include "common.cuh"
#include "generated.cuh"
#include "filter.cuh"

constexpr double FARTHEST = 1e10;  // Sums of squares stay far below BEYOND.
constexpr double BEYOND = 1e30;
constexpr double LEAST_MOBILITY = 1e-9;  // A higher mobility only lowers a bound.

// Round the listed rows or centroids to float32, with LANES threads for each. A point that float32
// cannot hold gets a base that makes all its bounds hold.
KERNEL round_points(const real* rows, const real* offsets, const double* mobilities,
                    const double* spreads, const int64* positions, int64 n_points, int64 n_columns,
                    const double* origin, const double* scales, const double* factors, int64 width,
                    float* coordinates, float* traits) {
    __shared__ double norms[THREADS];
    const int64 entry = thread_in_grid() / LANES;
    const int64 point = listed(positions, lesser(entry, n_points - 1));
    double norm = 0;
    for (int64 column = threadIdx.x % LANES; entry < n_points && column < width; column += LANES) {
        double exact = 0;
        if (column < n_columns) {
            const int64 cell = point * n_columns + column;
            exact = (rows[cell] - origin[column] + (offsets ? offsets[cell] : 0)) * scales[column];
        }
        const bool fits = fabs(exact) < FARTHEST;
        const float rounded = fits ? exact : 0;
        coordinates[point * width + column] = rounded;
        norm += fits ? double(rounded) * rounded : infinity();
    }
    norms[threadIdx.x] = norm;
    __syncthreads();
    if (threadIdx.x % LANES || entry >= n_points) return;

    for (int lane = 1; lane < LANES; ++lane) norm += norms[threadIdx.x + lane];
    const double norm_factor = factors[0], tiny = factors[1], spread_factor = factors[2];
    const double mobility = mobilities ? fmax(mobilities[point], LEAST_MOBILITY) : 0.5;
    const double spread = spreads ? fmin(spreads[point] * spread_factor, BEYOND) : 0;
    const bool fits = norm < infinity() && mobility < BEYOND;
    ((Traits*)traits)[point] = {float(fits ? norm * norm_factor - tiny : -BEYOND),
                                float(fmin(mobility, BEYOND)), float(spread), 0};
}
