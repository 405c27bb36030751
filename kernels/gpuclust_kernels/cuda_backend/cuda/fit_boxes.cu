#include "common.cuh"
#include "generated.cuh"
#include "filter.cuh"
#include "boxes.cuh"

// Fit a box to each tile of the listed points, with a thread for each.
KERNEL fit_boxes(const float* points, const float* traits, int64 width, const int64* tags,
                 const int64* order, int64 n_points, void* boxes) {
    const int64 first = thread_in_grid() * TILE_SIDE;
    if (first >= n_points) return;

    const int64 start = order[first];
    Box box = {place_of(points, width, start), place_of(points, width, start),
               ((const Traits*)traits)[start], tags[start], tags[start]};
    for (int64 entry = first + 1; entry < lesser(first + TILE_SIDE, n_points); ++entry) {
        const int64 point = order[entry], tag = tags[point];
        const Place place = place_of(points, width, point);
        FOR_COLUMNS(part, k) {
            float &low = box.low.parts[part].at[k], &high = box.high.parts[part].at[k];
            low = fmin(low, place.parts[part].at[k]), high = fmax(high, place.parts[part].at[k]);
        }
        const Traits own = ((const Traits*)traits)[point];
        box.traits = {fmin(box.traits.base, own.base), fmax(box.traits.mobility, own.mobility),
                      fmin(box.traits.spread, own.spread), 0};
        box.lowest_tag = lesser(box.lowest_tag, tag);
        box.highest_tag = tag > box.highest_tag ? tag : box.highest_tag;
    }
    ((Box*)boxes)[thread_in_grid()] = box;
}
