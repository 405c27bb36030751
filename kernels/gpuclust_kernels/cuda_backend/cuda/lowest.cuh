// Each query's lowest bounds in global memory, to which any thread may offer one.
//
// A list has LENGTH + 1 ascending entries, each a bound above a target's number. The last one's
// bound is the query's limit: no pair outside the list has a lower one.

using Entry = unsigned long long;

// A negative bound counts as 0.
DEVICE Entry entry_of(float bound, int target) {
    return Entry(max(__float_as_int(bound), 0)) << 32 | (unsigned int)target;
}

DEVICE float bound_in(Entry entry) { return __int_as_float(int(entry >> 32)); }

// Each place keeps the lowest entry that reaches it and passes on all others, so the list ends up
// the same in whatever order threads come. Places only fall, so a stale read rejects no good entry.
DEVICE void offer(Entry* lists, int query, Entry entry) {
    Entry* list = lists + int64(query) * (LENGTH + 1);
    if (entry >= *(volatile Entry*)(list + LENGTH)) return;
    _Pragma("unroll 1") for (int rank = 0; rank <= LENGTH; ++rank) {
        const Entry former = atomicMin(list + rank, entry);
        if (former > entry) entry = former;
    }
}

// Screens read a limit in the place of a point's error. Nothing can lower a limit of 0.
DEVICE float limit_of(const PointTerms& terms) { return terms.error; }
DEVICE void set_limit(PointTerms& terms, float limit) {
    terms.error = limit > 0 ? limit : -infinite();
}
