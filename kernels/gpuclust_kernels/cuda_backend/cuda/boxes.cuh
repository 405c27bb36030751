// A box around a tile of rounded points that have at most 4 * PARTS columns.

constexpr int PARTS = 2;

struct Place {
    Four parts[PARTS];
};

// The traits are those that give the lowest bounds.
struct Box {
    Place low, high;
    Traits traits;
    int64 lowest_tag, highest_tag;
};

static_assert(sizeof(Box) == 4 * WORDS_PER_BOX, "");

#define FOR_COLUMNS(part, k) \
    UNROLLED for (int part = 0; part < PARTS; ++part) UNROLLED for (int k = 0; k < 4; ++k)

DEVICE Place place_of(const float* points, int64 width, int64 point) {
    Place place = {};
    UNROLLED for (int part = 0; part < PARTS; ++part) {
        if (4 * part < width) place.parts[part] = ((const Four*)(points + point * width))[part];
    }
    return place;
}

DEVICE float gap_to_box(const Place& place, const Place& low, const Place& high) {
    float gap = 0;
    FOR_COLUMNS(part, k) {
        const float x = place.parts[part].at[k];
        const float apart = x - fmin(fmax(x, low.parts[part].at[k]), high.parts[part].at[k]);
        gap = fma(apart, apart, gap);
    }
    return gap;
}
