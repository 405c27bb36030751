#include "filter.cuh"
#include "differences.cuh"
#include "ties.cuh"
#include "join.cuh"
#include "listing.cuh"

RESIDENT_KERNEL(2) screen_fine_pairs(LISTING_PARAMETERS) { list_pairs(LISTING_ARGUMENTS); }
