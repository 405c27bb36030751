#include "filter.cuh"

constexpr double FARTHEST = HALVES ? 65000 : 1e10;  // Sums of squares stay far below BEYOND.
constexpr double BEYOND = 1e30;
constexpr double LEAST_MOBILITY = 1e-9;  // A higher mobility only lowers a bound.
constexpr float LEAST_HALF = 0x1p-14f;   // Smaller ones are subnormal, and become 0.

// Write a coordinate, and give the value that it was rounded to.
DEVICE float store(void* coordinates, int64 cell, float value) {
    if (!HALVES) return ((float*)coordinates)[cell] = value;
    if (fabs(value) < LEAST_HALF) return ((unsigned short*)coordinates)[cell] = 0;
    const int bits = (__float_as_int(value) + (1 << 12)) & -(1 << 13);
    const int magnitude = ((bits & 0x7FFFFFFF) >> 13) - ((127 - 15) << 10);
    ((unsigned short*)coordinates)[cell] = (bits < 0) << 15 | magnitude;
    return __int_as_float(bits);
}

// Round the listed rows or centroids, with LANES threads for each. A point that the type cannot
// hold gets a base that makes all its bounds hold. filtering.py explains the error terms.
KERNEL round_points(const real* rows, const real* offsets, const double* mobilities,
                    const double* spreads, const int64* tags, const int64* positions,
                    int64 n_points, int64 n_columns, const double* origin, const double* scales,
                    double norm_share, double residual_share, double tiny, double spread_share,
                    int64 width, void* coordinates, float* terms) {
    const int64 entry = thread_in_grid() / LANES;
    const int64 point = listed(positions, lesser(entry, n_points - 1));
    double norm = 0, residual = 0;
    _Pragma("unroll 4")
    for (int column = threadIdx.x % LANES; entry < n_points && column < width; column += LANES) {
        double exact = 0;
        if (column < n_columns) {
            const int64 cell = point * n_columns + column;
            exact = (rows[cell] - origin[column] + (offsets ? offsets[cell] : 0)) * scales[column];
        }
        const bool fits = fabs(exact) < FARTHEST;
        const double rounded = store(coordinates, entry * width + column, fits ? exact : 0);
        norm = fits ? fma(rounded, rounded, norm) : infinity();
        if (HALVES) residual = fma(exact - rounded, exact - rounded, residual);
    }
    norm = sum_of_lanes<LANES>(norm), residual = sum_of_lanes<LANES>(residual);
    if (threadIdx.x % LANES || entry >= n_points) return;

    const double mobility = WEIGHED ? fmax(mobilities[point], LEAST_MOBILITY) : 0.5;
    const double spread = spreads && !WEIGHED ? fmin(spreads[point] * spread_share, BEYOND) : 0;
    const double error = norm * norm_share + residual * residual_share + tiny;
    const bool fits = norm < infinity() && mobility < BEYOND;
    const double base = (HALVES ? norm : 0) - error + (FLOORED ? 0 : spread);
    ((PointTerms*)terms)[entry] = {float(fits ? base : -BEYOND),
                                   float(FLOORED ? -spread : fmin(mobility, BEYOND)),
                                   int(tags ? tags[point] : GONE), float(fits ? error : infinity())};
}
