// Runs a grid one block at a time, with each of a block's threads as a fiber.

struct Index {
    unsigned int x;
};

extern "C" {
extern Index threadIdx, blockIdx, blockDim;
void __syncthreads();

// Each block finds its shared memory full of GARBAGE, which emulator.py defines.
// Returns false if some threads of a block ended while others waited at a barrier.
bool run_grid(void (*thread)(const void*), const void* arguments, unsigned int n_blocks,
              unsigned int n_threads, char* shared, char* shared_end);
}
