#include "filter.cuh"
#include "tensor.cuh"
#include "products.cuh"
#include "lowest.cuh"
#include "mirror.cuh"

RESIDENT_KERNEL(RESIDENT) mirror_halves(MIRROR_PARAMETERS) { mirror(MIRROR_ARGUMENTS); }
