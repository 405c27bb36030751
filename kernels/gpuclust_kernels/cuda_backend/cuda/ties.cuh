// Order neighbours and pairs by `key_of_bits`, `pair_rank` and `precedes`, which are generated from
// formulas/ties.py. Clusters are fewer than 2^31, so a rank fits.

// A mask drops the sign, as `fabs` is a float64 instruction.
DEVICE int64 tie_key(double height) { return key_of_bits(as_word(height) & ~0ULL >> 1); }

static_assert(KEY_SHIFT < 52 - 23, "Two floats never share a key, so they need no converting.");
DEVICE bool has_lower_key(float height, float other) { return fabs(height) < fabs(other); }
DEVICE bool has_lower_key(double height, double other) { return tie_key(height) < tie_key(other); }

// One of the heights that have this key.
DEVICE double height_of_key(int64 key) { return __longlong_as_double(key << KEY_SHIFT); }

// Infinity and GONE while there is none. The pairs of one query rank as their partners do.
struct Neighbour {
    double height;
    int64 partner;

    DEVICE bool precedes(const Neighbour& other) const {
        const int64 key = tie_key(height), other_key = tie_key(other.height);
        if (partner == GONE || other.partner == GONE) return partner != GONE;
        return ::precedes(key, partner, other_key, other.partner);
    }

    DEVICE void keep_first(const Neighbour& other) {
        if (other.precedes(*this)) *this = other;
    }
};

constexpr int64 NO_KEY = 0x7FFFFFFFFFFFFFFFLL;

// A pair, and the cluster or component that stores it. Both of its ends may do so.
struct Edge {
    int64 key, rank, owner;

    DEVICE bool precedes(const Edge& other) const {
        if (key == other.key && rank == other.rank) return owner < other.owner;
        return ::precedes(key, rank, other.key, other.rank);
    }
};

// The first among the minima of each WIDTH consecutive threads, for the lowest of them.
template <int WIDTH, class Finding = Neighbour>
DEVICE Finding first_of_threads(Finding own) {
    __shared__ Finding found[THREADS];
    found[threadIdx.x] = own;
    for (int distance = WIDTH / 2; distance > 0; distance /= 2) {
        __syncthreads();
        if (threadIdx.x % WIDTH < distance) {
            own.keep_first(found[threadIdx.x + distance]);
            found[threadIdx.x] = own;
        }
    }
    __syncthreads();  // The next call writes `found` again.
    return own;
}
