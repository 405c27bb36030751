#include "filter.cuh"
#include "differences.cuh"
#include "lowest.cuh"
#include "mirror.cuh"

RESIDENT_KERNEL(2) mirror_points(MIRROR_PARAMETERS) { mirror(MIRROR_ARGUMENTS); }
