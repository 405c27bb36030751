#include "filter.cuh"
#include "top_k.cuh"
#include "tensor.cuh"
#include "products.cuh"
#include "screen.cuh"

// A search for leaders meets few targets, so it takes a second block to hide the loading of the
// queries. At 128 columns, two counters of tiles then spill, outside the loop over products. Before
// sm_80 a processor has shared memory for only one block.
#if __CUDA_ARCH__ >= 800
constexpr int BLOCKS = STREAMED || TAGGED || WEIGHED ? RESIDENT : 2;
#else
constexpr int BLOCKS = RESIDENT;
#endif

// The screen on tensor cores.
RESIDENT_KERNEL(BLOCKS) screen_halves(SCREEN_PARAMETERS) { screen(SCREEN_ARGUMENTS, nullptr); }
