// What the driver and a compiled kernel know of each other.
#pragma once

struct Dimensions {
    unsigned int x, y, z;
};

struct Parameter {
    int size;
    bool is_pointer;
    char kind;  // NumPy's letter for the value or for what it points to, or 'V' for any other type.
    int itemsize;
};

struct CompiledKernel {
    int n_parameters;
    const Parameter* parameters;
    void (*run_thread)(void* const* arguments);
    char *shared_memory, *shared_memory_end;
    const unsigned int* float_mode;
    bool may_end_before_a_barrier;
};

// What the lanes of a warp published, in order, and a bit for each lane that took part.
struct Published {
    const void* values;
    unsigned int lanes;
};

constexpr int MOST_PUBLISHED_BYTES = 256;

#pragma GCC visibility push(default)
extern "C" {
extern Dimensions threadIdx, blockIdx, blockDim, gridDim;
extern unsigned int thread_in_block;
extern char dynamic_shared_memory[];

// Returns the number of threads that voted yes.
int meet_block(bool vote);
Published meet_warp(unsigned int mask, const void* value, int size);
void fail_kernel(const char* reason);
void note_fence();
}
#pragma GCC visibility pop
