// A fiber starts once through ucontext. From then on it switches with the compiler's own jumps,
// which save three words and make no system call.

#include <string.h>
#include <ucontext.h>

#include "fibers.h"

Index threadIdx, blockIdx, blockDim;

namespace {

using Place = void* [5];

struct Fiber {
    Place place;
    bool started;
    alignas(64) char stack[1 << 16];
};

Fiber fibers[1024];
Place scheduler;
void (*body)(const void*);
const void* body_arguments;
unsigned int n_ended;
bool backwards;

// One function may not both set a place and jump.
__attribute__((noinline)) void jump(Place place) { __builtin_longjmp(place, 1); }

__attribute__((noinline)) void yield() {
    if (!__builtin_setjmp(fibers[threadIdx.x].place)) jump(scheduler);
}

void serve() {
    for (;;) {
        body(body_arguments);
        ++n_ended;
        yield();
    }
}

__attribute__((noinline)) void resume(Fiber& fiber) {
    if (__builtin_setjmp(scheduler)) return;
    if (fiber.started) jump(fiber.place);
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = fiber.stack;
    context.uc_stack.ss_size = sizeof fiber.stack;
    makecontext(&context, serve, 0);
    fiber.started = true;
    setcontext(&context);
}

bool run_block() {
    n_ended = 0;
    while (!n_ended) {
        for (unsigned int turn = 0; turn < blockDim.x; ++turn) {
            threadIdx.x = backwards ? blockDim.x - 1 - turn : turn;
            resume(fibers[threadIdx.x]);
        }
    }
    return n_ended == blockDim.x;
}

}  // namespace

void __syncthreads() { yield(); }

bool run_grid(void (*thread)(const void*), const void* arguments, unsigned int n_blocks,
              unsigned int n_threads, char* shared, char* shared_end) {
    static unsigned int shuffle = 1;
    shuffle = shuffle * 1664525 + 1013904223;
    backwards = shuffle >> 31;  // Changing the order exposes races and missing barriers.
    body = thread;
    body_arguments = arguments;
    blockDim.x = n_threads;
    for (unsigned int turn = 0; turn < n_blocks; ++turn) {
        blockIdx.x = backwards ? n_blocks - 1 - turn : turn;
        memset(shared, GARBAGE, shared_end - shared);
        if (!run_block()) {
            for (Fiber& fiber : fibers) fiber.started = false;
            return false;
        }
    }
    return true;
}
