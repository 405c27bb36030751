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

    DEVICE void take_in(const Neighbour& other) {
        if (other.precedes(*this)) *this = other;
    }
};

// Clusters are fewer than 2^31.
DEVICE int64 packed_ends(int64 a, int64 b) { return a < b ? a << 32 | b : b << 32 | a; }

constexpr int64 NO_KEY = 0x7FFFFFFFFFFFFFFFLL;

// A pair in the order of all pairs, and the cluster or group that answers for it.
struct Edge {
    int64 key, ends, owner;

    DEVICE bool precedes(const Edge& other) const {
        if (key != other.key) return key < other.key;
        return ends != other.ends ? ends < other.ends : owner < other.owner;
    }
};

// The first among the findings of each WIDTH consecutive threads, for the lowest of them.
template <int WIDTH, class Finding = Neighbour>
DEVICE Finding first_of_threads(Finding own) {
    __shared__ Finding found[THREADS];
    found[threadIdx.x] = own;
    for (int distance = WIDTH / 2; distance > 0; distance /= 2) {
        __syncthreads();
        if (threadIdx.x % WIDTH < distance) {
            own.take_in(found[threadIdx.x + distance]);
            found[threadIdx.x] = own;
        }
    }
    __syncthreads();  // The next call writes `found` again.
    return own;
}
