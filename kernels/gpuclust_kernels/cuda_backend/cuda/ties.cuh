// The tie rule of formulas/ties.py, seen from one query.

DEVICE int64 tie_key(double height) {
    return (__double_as_longlong(fabs(height)) + KEY_OFFSET) >> KEY_SHIFT;
}

// Infinity and GONE while there is none.
struct Neighbour {
    double height;
    int64 partner;

    DEVICE bool precedes(const Neighbour& other) const {
        const int64 key = tie_key(height), other_key = tie_key(other.height);
        if (partner == GONE || other.partner == GONE) return partner != GONE;
        return key < other_key || (key == other_key && partner < other.partner);
    }
};

// The first among the neighbours of each WIDTH consecutive threads, for the lowest of them.
template <int WIDTH>
DEVICE Neighbour first_of_threads(Neighbour own) {
    __shared__ Neighbour found[THREADS];
    found[threadIdx.x] = own;
    for (int distance = WIDTH / 2; distance > 0; distance /= 2) {
        __syncthreads();
        if (threadIdx.x % WIDTH < distance && found[threadIdx.x + distance].precedes(own)) {
            found[threadIdx.x] = own = found[threadIdx.x + distance];
        }
    }
    __syncthreads();  // The next call writes `found` again.
    return own;
}
