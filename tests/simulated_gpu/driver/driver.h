// What the parts of the simulated driver share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include "../include/kernel.h"

// CUDA's own numbers.
enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    INVALID_DEVICE = 101,
    INVALID_SOURCE = 300,
    INVALID_HANDLE = 400,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    LAUNCH_FAILED = 719,
};

// The bytes of memory that nothing has written. As numbers, they win any search for a least.
constexpr int GARBAGE = 0xC1;

constexpr int MOST_THREADS = 1024;
constexpr int USUAL_SHARED_BYTES = 48 << 10;

struct Refusal {
    Status status;
    std::string reason;
};

// controls.py reads and writes these two.
struct Settings {
    int64_t n_devices, capability, memory;
};
struct Counters {
    int64_t waits, bytes_to_device, bytes_to_host, default_stream_uses;
};
extern "C" Settings settings;
extern "C" Counters counters;

// devices.cpp
extern thread_local int current_device;
int most_shared_bytes();
// Runs the body of an API function under the driver's lock, and turns a Refusal into its status.
Status answer(const std::function<void()>& body);

// memory.cpp
size_t bytes_in_use(int device);
bool is_reachable(const void* address);
enum Whereabouts { IN_AN_ALLOCATION, BESIDE_AN_ALLOCATION, ELSEWHERE };
Whereabouts whereabouts(const char* address, size_t size);

// sanitizing.cpp
void note_launch(const CompiledKernel& kernel);
void note_block();
void note_interval();

// streams.cpp
struct Stream;
void enqueue(Stream* handle, std::function<void()> work);
void finish(Stream* handle);
void finish_all();

// grid.cpp
struct Geometry {
    Dimensions grid, block;
    unsigned int shared_bytes;
};
// Returns what went wrong, or null.
const char* run_grid(const CompiledKernel& kernel, const Geometry& geometry, void* const* arguments);

#define API extern "C" Status
