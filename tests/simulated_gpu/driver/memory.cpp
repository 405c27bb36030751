// Allocations, and copies between them.

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "driver.h"

namespace {

// CUDA's own numbers.
enum Kind { PAGEABLE, PINNED, ON_DEVICE, MANAGED };
enum Direction { HOST_TO_HOST, TO_DEVICE, TO_HOST, WITHIN_DEVICES, INFERRED };

constexpr size_t ALIGNMENT = 512;
constexpr size_t MARGIN = 32 * ALIGNMENT;  // Unused bytes on both sides of an allocation.

struct Allocation {
    size_t size;
    Kind kind;
    int device;
};

struct PointerAttributes {
    Kind kind;
    int device;
    const void *on_device, *on_host;
};

// Never destroyed, as CuPy frees memory while the process exits.
auto& allocations = *new std::map<const char*, Allocation, std::greater<>>;

Allocation holding(const void* address, size_t size) {
    const char* start = static_cast<const char*>(address);
    const auto found = allocations.lower_bound(start);
    if (found == allocations.end() || start + size > found->first + found->second.size)
        return {0, PAGEABLE, -1};
    return found->second;
}

size_t free_bytes() {
    return std::max<int64_t>(settings.memory - bytes_in_use(current_device), 0);
}

Status allocate(void** address, size_t size, Kind kind) {
    return answer([&] {
        const bool fits = kind != ON_DEVICE || size <= free_bytes();
        const size_t padded = (size / ALIGNMENT + 1) * ALIGNMENT + 2 * MARGIN;
        *address = fits ? aligned_alloc(ALIGNMENT, padded) : nullptr;
        if (!*address) throw Refusal{OUT_OF_MEMORY, "out of memory"};
        *address = memset(static_cast<char*>(*address) + MARGIN, GARBAGE, size);
        allocations[static_cast<char*>(*address)] = {size, kind, current_device};
    });
}

Status release(void* address) {
    return answer([&] {
        if (!address) return;
        finish_all();
        if (!allocations.erase(static_cast<char*>(address)))
            throw Refusal{INVALID_VALUE, "this address was not allocated"};
        free(static_cast<char*>(address) - MARGIN);
    });
}

void require_allocated(Kind kind) {
    if (kind == PAGEABLE) throw Refusal{INVALID_VALUE, "these bytes are not all on a device"};
}

// As in CUDA, pageable memory is read at once and written after a wait. Pinned memory is read and
// written when the stream gets there.
void copy(void* to, const void* from, size_t size, Direction direction, Stream* stream, bool waits) {
    if (!size) return;
    const Kind target = holding(to, size).kind, source = holding(from, size).kind;
    if (direction == TO_DEVICE || direction == WITHIN_DEVICES) require_allocated(target);
    if (direction == TO_HOST || direction == WITHIN_DEVICES) require_allocated(source);
    const bool to_host = target < ON_DEVICE, from_host = source < ON_DEVICE;
    if (from_host && !to_host) counters.bytes_to_device += size;
    if (to_host && !from_host) counters.bytes_to_host += size;
    if (source == PAGEABLE) {
        std::string staged(static_cast<const char*>(from), size);
        enqueue(stream, [to, staged = move(staged)] { staged.copy((char*)to, staged.size()); });
    } else {
        enqueue(stream, [=] { memmove(to, from, size); });
    }
    if (target == PAGEABLE || (waits && (to_host || from_host))) finish(stream);
}

}  // namespace

size_t bytes_in_use(int device) {
    size_t total = 0;
    for (const auto& [start, each] : allocations)
        total += each.kind == ON_DEVICE && each.device == device ? each.size : 0;
    return total;
}

bool is_reachable(const void* address) {
    const Allocation found = holding(address, 0);
    return found.kind == ON_DEVICE ? found.device == current_device : found.kind != PAGEABLE;
}

Whereabouts whereabouts(const char* address, size_t size) {
    const auto found = allocations.lower_bound(address + MARGIN);
    if (found == allocations.end()) return ELSEWHERE;
    const char *start = found->first, *end = start + found->second.size;
    if (address >= start && address + size <= end) return IN_AN_ALLOCATION;
    return address < end + MARGIN ? BESIDE_AN_ALLOCATION : ELSEWHERE;
}

API cudaMalloc(void** address, size_t size) { return allocate(address, size, ON_DEVICE); }
API cudaMallocManaged(void** address, size_t size) { return allocate(address, size, MANAGED); }
API cudaHostAlloc(void** address, size_t size) { return allocate(address, size, PINNED); }
API cudaFree(void* address) { return release(address); }
API cudaFreeHost(void* address) { return release(address); }

API cudaMemGetInfo(size_t* free, size_t* total) {
    return answer([&] { *free = free_bytes(), *total = settings.memory; });
}

API cudaPointerGetAttributes(PointerAttributes* attributes, const void* address) {
    return answer([&] {
        const Allocation found = holding(address, 1);
        *attributes = {found.kind, found.device, found.kind == PAGEABLE ? nullptr : address,
                       found.kind == ON_DEVICE ? nullptr : address};
    });
}

API cudaMemcpy(void* to, const void* from, size_t size, Direction direction) {
    return answer([&] { copy(to, from, size, direction, nullptr, true); });
}

API cudaMemcpyAsync(void* to, const void* from, size_t size, Direction direction, Stream* stream) {
    return answer([&] { copy(to, from, size, direction, stream, false); });
}

API cudaMemcpyPeerAsync(void* to, int, const void* from, int, size_t size, Stream* stream) {
    return cudaMemcpyAsync(to, from, size, WITHIN_DEVICES, stream);
}

API cudaMemcpyPeer(void* to, int, const void* from, int, size_t size) {
    return answer([&] {
        finish_all();
        copy(to, from, size, WITHIN_DEVICES, nullptr, false);
        finish_all();
    });
}

API cudaMemsetAsync(void* address, int byte, size_t size, Stream* stream) {
    return answer([&] {
        if (size) require_allocated(holding(address, size).kind);
        enqueue(stream, [=] { memset(address, byte, size); });
    });
}

API cudaMemset(void* address, int byte, size_t size) {
    return cudaMemsetAsync(address, byte, size, nullptr);
}

API spoil(void* address, size_t size, Stream* stream) {
    return cudaMemsetAsync(address, GARBAGE, size, stream);
}
