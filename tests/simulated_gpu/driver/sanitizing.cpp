// Check each access of a sanitized kernel, as compute-sanitizer's memcheck and racecheck do.
//
// g++ instruments the kernel for ThreadSanitizer and UBSan, and these functions stand in for their
// libraries. Accesses of two threads are ordered only by a launch, by a barrier of their block, or
// by a fence in the later of two blocks. So code that relies on a warp's lockstep fails here.

#include <array>
#include <cstdio>
#include <unordered_map>

#include "driver.h"

// The linker's marks around the driver, which has the fibers' stacks and `threadIdx`.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];

namespace {

enum Access { READ, WRITE, ATOMIC };  // Volatile accesses count as atomic.
constexpr const char* ACCESS_NAMES[] = {"a read", "a write", "an atomic access"};

constexpr int PAGE = 256, SEVERAL = -1;

// The access of one kind to one byte that a later one is likeliest to race with.
struct Visit {
    unsigned int interval;
    int thread;
};

std::unordered_map<uintptr_t, std::array<Visit[3], PAGE>> visits;
const CompiledKernel* checked;

// Intervals between barriers are counted from 1 through a launch.
unsigned int interval, first_of_block;
bool has_fenced;

template <class... Value> void report(const char* format, Value... values) {
    static char reason[300];
    snprintf(reason, sizeof reason, format, values...);
    fail_kernel(reason);
}

void visit(Visit (&earlier)[3], Access access, bool is_shared) {
    const int thread = thread_in_block;
    const auto is_other_blocks = [&](const Visit& each) {
        return !is_shared && !has_fenced && each.interval && each.interval < first_of_block;
    };
    for (const Access other : {READ, WRITE, ATOMIC}) {
        const Visit& each = earlier[other];
        if (other == access && access != WRITE) continue;
        if (is_other_blocks(each) || (each.interval == interval && each.thread != thread))
            report("%s of %s memory races with %s by another %s", ACCESS_NAMES[access],
                   is_shared ? "shared" : "global", ACCESS_NAMES[other],
                   each.interval == interval ? "thread" : "block");
    }
    Visit& own = earlier[access];
    if (is_other_blocks(own)) return;
    own = {interval, own.interval == interval && own.thread != thread ? SEVERAL : thread};
}

void check(const char* address, size_t size, Access access) {
    if (address >= __ehdr_start && address < _end) return;
    const bool is_shared = address >= checked->shared_memory && address < checked->shared_memory_end;
    if (!is_shared) {
        const Whereabouts found = whereabouts(address, size);
        if (found == BESIDE_AN_ALLOCATION) report("%s is out of bounds", ACCESS_NAMES[access]);
        if (found != IN_AN_ALLOCATION) return;
    }
    for (uintptr_t byte = uintptr_t(address), stop = byte + size; byte < stop;) {
        auto& page = visits[byte / PAGE];
        do visit(page[byte % PAGE], access, is_shared);
        while (++byte < stop && byte % PAGE);
    }
}

}  // namespace

void note_launch(const CompiledKernel& kernel) {
    if (!visits.empty()) visits = {};
    checked = &kernel, interval = 0;
}

void note_block() { first_of_block = interval + 1, has_fenced = false; }
void note_interval() { ++interval; }
void note_fence() { has_fenced = true; }

#define HOOK(name, size, access) \
    extern "C" void __tsan_##name##size(const char* address) { check(address, size, access); }
#define HOOKS(size)                                 \
    HOOK(read, size, READ) HOOK(write, size, WRITE) \
    HOOK(volatile_read, size, ATOMIC) HOOK(volatile_write, size, ATOMIC)
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)

extern "C" void __tsan_init() {}
extern "C" void __tsan_read_range(const char* address, size_t size) { check(address, size, READ); }
extern "C" void __tsan_write_range(const char* address, size_t size) { check(address, size, WRITE); }

// What UBSan passes first starts with the place in the source.
struct SourcePlace {
    const char* file;
    unsigned int line;
};

#define FAULT(name, text)                                                    \
    extern "C" void __ubsan_handle_##name##_abort(const SourcePlace* place) { \
        report(text " in line %u of %s", place->line, place->file);          \
    }
FAULT(type_mismatch_v1, "an address is misaligned")
FAULT(out_of_bounds, "an index is out of bounds")
FAULT(shift_out_of_bounds, "a shift is too long")
FAULT(divrem_overflow, "an integer is divided by zero")
FAULT(add_overflow, "an integer overflows")
FAULT(sub_overflow, "an integer overflows")
FAULT(mul_overflow, "an integer overflows")
FAULT(negate_overflow, "an integer overflows")
