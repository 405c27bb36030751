// Run a grid one block at a time, with each of the block's threads as a fiber.
//
// A warp runs as far as it can before the next one starts, and the order of blocks, warps and
// lanes changes from launch to launch. That exposes missing barriers.

#include <xmmintrin.h>

#include <algorithm>
#include <cstring>

#include "driver.h"

constexpr int LANES = 32, GUARD_BYTES = 1024;

Dimensions threadIdx, blockIdx, blockDim, gridDim;
unsigned int thread_in_block;
alignas(1024) char dynamic_shared_memory[(227 << 10) + GUARD_BYTES];

// Saves the registers that a call preserves, and goes on from another stack.
extern "C" __attribute__((visibility("hidden"))) void switch_stacks(void** from, void* to);
asm(R"(
    .text
switch_stacks:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
)");

namespace {

struct Fiber {
    void* top;
    Dimensions index;
    unsigned int mask;  // These three are what it brought to `meet_warp`.
    const void* value;
    int size;
};

// Each has a bit for every lane. A living lane that is not at the warp waits for the block.
struct Warp {
    unsigned int living, at_warp;
};

Fiber fibers[MOST_THREADS];
Warp warps[MOST_THREADS / LANES];
// The odd size keeps the stacks' tops from all falling into the same cache lines.
alignas(64) char stacks[MOST_THREADS][(64 << 10) + 320];
alignas(64) char published[LANES * MOST_PUBLISHED_BYTES];

const CompiledKernel* running;
void* const* running_arguments;
void* scheduler;
const char* failure;
bool backwards;
unsigned int first_of_warp, lanes_to_run, lanes_met;
int n_votes, n_votes_at_barrier;

// Goes on with the next lane that may run, or else with the scheduler.
inline void pass_on(void** from) {
    if (!lanes_to_run) return switch_stacks(from, scheduler);
    const int lane = backwards ? 31 - __builtin_clz(lanes_to_run) : __builtin_ctz(lanes_to_run);
    lanes_to_run ^= 1u << lane;
    thread_in_block = first_of_warp + lane;
    threadIdx = fibers[thread_in_block].index;
    switch_stacks(from, fibers[thread_in_block].top);
}

inline void yield() { pass_on(&fibers[thread_in_block].top); }
inline unsigned int own_bit() { return 1u << thread_in_block % LANES; }

void serve() {
    for (;;) {
        running->run_thread(running_arguments);
        warps[thread_in_block / LANES].living ^= own_bit();
        yield();
    }
}

void start_fibers(unsigned int n_threads) {
    for (unsigned int thread = 0; thread < n_threads; ++thread) {
        // Six registers, where to go, and a slot that aligns the stack as after a call.
        void** top = reinterpret_cast<void**>(std::end(stacks[thread])) - 8;
        top[6] = reinterpret_cast<void*>(serve);
        const unsigned int row = thread / blockDim.x;
        fibers[thread] = {top, {thread % blockDim.x, row % blockDim.y, row / blockDim.y}};
    }
}

// The lanes of some meeting at which all have arrived, or none.
unsigned int complete_meeting(const Warp& warp, const Fiber* lanes) {
    for (unsigned int left = warp.at_warp; left; left &= left - 1) {
        const Fiber& first = lanes[__builtin_ctz(left)];
        unsigned int missing = first.mask & warp.living;
        for (unsigned int here = missing & warp.at_warp; here; here &= here - 1) {
            const Fiber& other = lanes[__builtin_ctz(here)];
            if (other.mask == first.mask && other.size == first.size) missing ^= here & -here;
        }
        if (!missing) return first.mask & warp.living;
    }
    return 0;
}

void publish(const Fiber* lanes) {
    const int size = lanes[__builtin_ctz(lanes_met)].size;
    for (int lane = 0; size && lane < LANES; ++lane) {
        if (lanes_met >> lane & 1) memcpy(published + lane * size, lanes[lane].value, size);
        else memset(published + lane * size, GARBAGE, size);
    }
}

// Until each lane has ended or waits for the block.
void run_warp(unsigned int number) {
    Warp& warp = warps[number];
    first_of_warp = number * LANES;
    for (lanes_to_run = warp.living; lanes_to_run;) {
        pass_on(&scheduler);
        if (failure || !warp.at_warp) return;
        lanes_to_run = lanes_met = complete_meeting(warp, fibers + first_of_warp);
        if (!lanes_met) failure = "not all lanes of a mask reach the same warp intrinsics";
        else publish(fibers + first_of_warp);
        warp.at_warp ^= lanes_met;
    }
}

void run_block(unsigned int n_threads) {
    const unsigned int n_warps = (n_threads + LANES - 1) / LANES;
    for (unsigned int number = 0; number < n_warps; ++number)
        warps[number] = {~0u >> (LANES - std::min<int>(n_threads - number * LANES, LANES)), 0};
    for (unsigned int n_living = n_threads; n_living && !failure;) {
        note_interval();
        n_votes_at_barrier = n_votes;
        n_votes = n_living = 0;
        for (unsigned int turn = 0; turn < n_warps && !failure; ++turn) {
            const unsigned int number = backwards ? n_warps - 1 - turn : turn;
            run_warp(number);
            n_living += __builtin_popcount(warps[number].living);
        }
        if (!failure && n_living && n_living < n_threads && !running->may_end_before_a_barrier)
            failure = "not all threads reach the same barriers";
    }
}

void run_blocks(unsigned int n_threads, unsigned int shared_bytes) {
    const uint64_t n_blocks = uint64_t(gridDim.x) * gridDim.y * gridDim.z;
    for (uint64_t turn = 0; turn < n_blocks && !failure; ++turn) {
        const uint64_t block = backwards ? n_blocks - 1 - turn : turn;
        const unsigned int row = block / gridDim.x;
        blockIdx = {unsigned(block % gridDim.x), row % gridDim.y, row / gridDim.y};
        std::fill(running->shared_memory, running->shared_memory_end, GARBAGE);
        memset(dynamic_shared_memory, GARBAGE, shared_bytes);
        note_block();
        run_block(n_threads);
    }
}

}  // namespace

int meet_block(bool vote) {
    n_votes += vote;
    yield();
    return n_votes_at_barrier;
}

Published meet_warp(unsigned int mask, const void* value, int size) {
    if (!(mask & own_bit())) fail_kernel("a lane is missing from its own mask");
    Fiber& fiber = fibers[thread_in_block];
    fiber.mask = mask, fiber.value = value, fiber.size = size;
    warps[thread_in_block / LANES].at_warp |= own_bit();
    yield();
    return {published, lanes_met};
}

void fail_kernel(const char* reason) {
    failure = reason;
    lanes_to_run = 0;
    yield();
}

const char* run_grid(const CompiledKernel& kernel, const Geometry& geometry, void* const* arguments) {
    static unsigned int random = 1;
    random = random * 1664525 + 1013904223;
    backwards = random >> 31;
    running = &kernel, running_arguments = arguments, failure = nullptr;
    gridDim = geometry.grid, blockDim = geometry.block;
    const unsigned int n_threads = blockDim.x * blockDim.y * blockDim.z;
    start_fibers(n_threads);
    note_launch(kernel);
    char* guard = dynamic_shared_memory + geometry.shared_bytes;
    memset(guard, GARBAGE, GUARD_BYTES);

    const unsigned int hosts_mode = _mm_getcsr();
    _mm_setcsr(*kernel.float_mode);
    run_blocks(n_threads, geometry.shared_bytes);
    _mm_setcsr(hosts_mode);

    const bool overran = std::count(guard, guard + GUARD_BYTES, char(GARBAGE)) < GUARD_BYTES;
    return overran ? "a thread wrote past the end of shared memory" : failure;
}
