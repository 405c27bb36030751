#include "filter.cuh"
#include "tensor.cuh"
#include "products.cuh"
#include "ties.cuh"
#include "join.cuh"
#include "listing.cuh"

RESIDENT_KERNEL(RESIDENT) screen_pairs(LISTING_PARAMETERS) { list_pairs(LISTING_ARGUMENTS); }
