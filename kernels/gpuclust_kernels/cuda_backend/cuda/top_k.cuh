// Top-k selection in registers: each thread keeps its lowest bounds, and a query's threads merge
// theirs. It may lose some of the k lowest, but `rest` is a lower bound on all that it leaves out.
//
// Bounds are compared as the integers of their bits, with a small code in place of the last ones.
// That rounds them down, and orders them properly unless they are negative, which counts as 0.

constexpr int N_CODES = 256;

DEVICE int key_of(float bound, int code) { return __float_as_int(bound) & -N_CODES | code; }
DEVICE float bound_of(int key) { return __int_as_float(max(key, 0) & -N_CODES); }

// The KEPT lowest bounds so far in ascending order, and a lower bound on the rest.
struct ThreadQueue {
    float bounds[KEPT], rest;
    int targets[KEPT];

    DEVICE void clear(float limit) {
        UNROLLED for (int rank = 0; rank < KEPT; ++rank) {
            bounds[rank] = float(infinity()), targets[rank] = GONE;
        }
        rest = bound_of(key_of(limit, 0));
    }

    DEVICE void insert(float bound, int target) {
        UNROLLED for (int rank = 0; rank < KEPT; ++rank) {
            if (!(bound < bounds[rank])) continue;
            exchange(bound, bounds[rank]), exchange(target, targets[rank]);
        }
        rest = fmin(rest, bound);
    }

    DEVICE void drop_first() {
        UNROLLED for (int rank = 1; rank < KEPT; ++rank) {
            bounds[rank - 1] = bounds[rank], targets[rank - 1] = targets[rank];
        }
        bounds[KEPT - 1] = float(infinity()), targets[KEPT - 1] = GONE;
    }

    template <class T>
    static DEVICE void exchange(T& a, T& b) {
        const T former = a;
        a = b, b = former;
    }
};

// The same for a run of up to N_CODES of a thread's targets, as keys, which sort without a branch.
struct Keys {
    int at[KEPT + 1];

    DEVICE void clear(float rest) {
        UNROLLED for (int rank = 0; rank <= KEPT; ++rank) at[rank] = key_of(rest, 0);
    }

    DEVICE bool is_clear() const { return at[0] == at[KEPT]; }  // Real keys all differ.
    DEVICE float rest() const { return bound_of(at[KEPT]); }

    // Insert the targets with the codes from `first_code` on, whose terms are `others`.
    template <int COUNT>
    DEVICE void insert(const float (&totals)[COUNT], const PointTerms& own,
                       const PointTerms (&others)[COUNT], int first_code, bool lower_only) {
        // Few pairs are below `rest`. This asks whether any is, without a division.
        float least = float(infinity());
        UNROLLED for (int j = 0; j < COUNT; ++j) {
            const float partial = bound_without_query(totals[j], others[j]);
            least = fmin(least, WEIGHED ? fma(-rest(), others[j].mobility, partial) : partial);
        }
        if (!(least + own.base < (WEIGHED ? rest() * own.mobility : rest()))) return;

        UNROLLED for (int j = 0; j < COUNT; ++j) {
            int key = key_of(lower_bound(totals[j], own, others[j]), first_code + j);
            if (TAGGED && !is_eligible(others[j].tag, own.tag, lower_only)) key = at[KEPT];
            UNROLLED for (int rank = 0; rank <= KEPT; ++rank) {
                const int higher = max(at[rank], key);
                at[rank] = min(at[rank], key), key = higher;
            }
        }
    }
};

// End a run, and give `rest` for the next. As a call of its own, this keeps the queues out of
// the registers that the search needs.
template <class TargetOfCode>
__device__ __noinline__ float end_run(ThreadQueue& queue, Keys keys, int first,
                                      TargetOfCode target_of) {
    const int unused = key_of(queue.rest, 0);
    UNROLLED for (int rank = 0; rank < KEPT; ++rank) {
        const int key = keys.at[rank];
        if (key < unused) queue.insert(bound_of(key), first + target_of(key & (N_CODES - 1)));
    }
    return queue.rest = fmin(queue.rest, keys.rest());
}

// Write a row of `Screened` from the queues of WIDTH consecutive threads, unless `slot` is GONE.
// A whole warp must call this.
template <int WIDTH>
__device__ __noinline__ void write_lowest(ThreadQueue queue, int64 slot, int* candidates,
                                          float* bounds) {
    const int lane = threadIdx.x % WIDTH;
    for (int rank = 0; rank < LENGTH; ++rank) {
        const int key = key_of(queue.bounds[0], lane);
        if (key != least_of_lanes<WIDTH>(key)) continue;
        if (slot != GONE) {
            candidates[slot * LENGTH + rank] = queue.targets[0];
            bounds[slot * (LENGTH + 1) + rank] = queue.bounds[0];
        }
        queue.drop_first();
    }
    const int rest = least_of_lanes<WIDTH>(key_of(fmin(queue.rest, queue.bounds[0]), 0));
    if (slot != GONE && lane == 0) bounds[slot * (LENGTH + 1) + LENGTH] = bound_of(rest);
}
