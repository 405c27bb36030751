#include "filter.cuh"
#include "top_k.cuh"
#include "tensor.cuh"
#include "products.cuh"
#include "screen.cuh"

// The screen on tensor cores.
RESIDENT_KERNEL(RESIDENT) screen_halves(SCREEN_PARAMETERS) { screen(SCREEN_ARGUMENTS, nullptr); }
