#include "common.cuh"
#include "generated.cuh"
#include "filter.cuh"
#include "boxes.cuh"

// Set the bits that screen_points reads, with a thread for each tile of queries and box.
KERNEL mark_tiles(const float* points, const float* traits, int64 width, const int64* tags,
                  const int64* queries, int64 first_query, int64 stop_query, const float* limits,
                  const void* boxes, int64 n_boxes, int* marks) {
    const int64 row = thread_in_grid() / n_boxes, tile = thread_in_grid() % n_boxes;
    const int64 first = first_query + row * TILE_SIDE;
    if (first >= stop_query) return;

    const Box box = ((const Box*)boxes)[tile];
    bool is_near = false;
    for (int64 entry = first; entry < lesser(first + TILE_SIDE, stop_query); ++entry) {
        const int64 query = queries[entry], tag = tags[query];
        const float gap = gap_to_box(place_of(points, width, query), box.low, box.high);
        is_near |= (box.lowest_tag != tag || box.highest_tag != tag) &&
                   lower_bound(gap, ((const Traits*)traits)[query], box.traits) < limits[entry];
    }
    if (is_near) atomicOr(marks + row * groups_of(n_boxes, 32) + tile / 32, int(1u << tile % 32));
}
