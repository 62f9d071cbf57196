/* Device memory is mapped pages that are inaccessible except while the device works. */
#include "state.hpp"

#include <cstdlib>
#include <cstring>
#include <map>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

namespace emulator {
namespace {

constexpr size_t ALIGNMENT = 256;
constexpr int NAN_BYTE = 0xff;

/* The memory lies as near the end of its pages as it can, between two that are never opened. */
struct Allocation {
    size_t bytes;
    CUcontext context;
    char *pages;
    size_t page_bytes;
};

std::map<CUdeviceptr, Allocation> allocations;
std::map<const char *, size_t> pinned;
size_t allocated_bytes;
bool all_open;

size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

size_t page_size() {
    return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

void *host_pointer(CUdeviceptr address) {
    return reinterpret_cast<void *>(address);
}

void protect(const Allocation &allocation, bool open) {
    if (mprotect(allocation.pages, allocation.page_bytes,
                 open ? PROT_READ | PROT_WRITE : PROT_NONE))
        abort();
}

const Allocation *allocation_of(CUdeviceptr address, size_t bytes) {
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin())
        return nullptr;
    const auto &[start, allocation] = *std::prev(after);
    bool inside = address + bytes <= start + allocation.bytes;
    return inside && allocation.context == current_context() ? &allocation : nullptr;
}

bool is_pinned(const void *memory) {
    auto after = pinned.upper_bound(static_cast<const char *>(memory));
    return after != pinned.begin() && memory < std::prev(after)->first + std::prev(after)->second;
}

/* Copies between the host and the allocation that holds `device`, opening only that. */
CUresult transfer(void *to, const void *from, size_t bytes, CUdeviceptr device) {
    const Allocation *allocation = allocation_of(device, bytes);
    if (!allocation)
        return violation(CUDA_ERROR_ILLEGAL_ADDRESS, "a copy's memory was freed before it ran");
    protect(*allocation, true);
    memcpy(to, from, bytes);
    protect(*allocation, all_open);
    return CUDA_SUCCESS;
}

CUresult check_host_copy(CUdeviceptr device, const void *host, size_t bytes, CUstream stream) {
    if (!allocation_of(device, bytes))
        return violation(CUDA_ERROR_INVALID_VALUE, "the range is not in one allocation");
    if (is_pinned(host))
        return CUDA_SUCCESS;
    counts.pageable_copies++;
    return is_capturing(stream) ? violation(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                            "pageable memory cannot be captured")
                                : CUDA_SUCCESS;
}

void protect_all(bool open) {
    if (all_open != open)
        for (const auto &entry : allocations)
            protect(entry.second, open);
    all_open = open;
}

} // namespace

void open_memory() {
    protect_all(true);
}

void close_memory() {
    protect_all(false);
}

} // namespace emulator

using namespace emulator;

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    DRIVER_CALL(CONTEXT | NO_CAPTURE);
    if (bytes == 0)
        return violation(CUDA_ERROR_INVALID_VALUE, "the size is zero");
    if (bytes > settings.memory_bytes || allocated_bytes > settings.memory_bytes - bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    size_t page_bytes = round_up(bytes, page_size());
    void *mapping =
        mmap(nullptr, page_bytes + 2 * page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    Allocation allocation = {bytes, current_context(), static_cast<char *>(mapping) + page_size(),
                             page_bytes};
    char *start = allocation.pages + page_bytes - round_up(bytes, ALIGNMENT);
    protect(allocation, true);
    memset(allocation.pages, NAN_BYTE, page_bytes);
    protect(allocation, false);
    ASAN_POISON_MEMORY_REGION(allocation.pages, page_bytes);
    ASAN_UNPOISON_MEMORY_REGION(start, bytes);
    *address = reinterpret_cast<CUdeviceptr>(start);
    allocations[*address] = allocation;
    allocated_bytes += bytes;
    counts.allocations++;
    counts.objects++;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    DRIVER_CALL(CONTEXT | NO_CAPTURE | FREES);
    auto found = allocations.find(address);
    if (found == allocations.end())
        return violation(CUDA_ERROR_INVALID_VALUE, "this is not an allocation");
    drain_all();
    const Allocation &allocation = found->second;
    ASAN_UNPOISON_MEMORY_REGION(allocation.pages, allocation.page_bytes);
    munmap(allocation.pages - page_size(), allocation.page_bytes + 2 * page_size());
    allocated_bytes -= allocation.bytes;
    allocations.erase(found);
    counts.objects--;
    return current_context()->sticky;
}

CUresult cuMemAllocHost(void **memory, size_t bytes) {
    DRIVER_CALL(CONTEXT | NO_CAPTURE);
    if (posix_memalign(memory, ALIGNMENT, bytes) != 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    pinned[static_cast<char *>(*memory)] = bytes;
    counts.allocations++;
    counts.objects++;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
    DRIVER_CALL(CONTEXT | NO_CAPTURE | FREES);
    if (!pinned.erase(static_cast<char *>(memory)))
        return violation(CUDA_ERROR_INVALID_VALUE, "this is not pinned memory");
    drain_all();
    free(memory);
    counts.objects--;
    return current_context()->sticky;
}

/* Pageable memory is read before the call returns, and pinned memory when the copy runs. */
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    DRIVER_CALL(CONTEXT);
    if (CUresult error = check_host_copy(to, from, bytes, stream))
        return error;
    counts.uploads++;
    if (is_pinned(from))
        return enqueue(stream, [=] { return transfer(host_pointer(to), from, bytes, to); });
    const char *source = static_cast<const char *>(from);
    return enqueue(stream, [to, copy = std::vector<char>(source, source + bytes)] {
        return transfer(host_pointer(to), copy.data(), copy.size(), to);
    });
}

/* A copy to pageable memory is done when the call returns. */
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    DRIVER_CALL(CONTEXT);
    if (CUresult error = check_host_copy(from, to, bytes, stream))
        return error;
    counts.downloads++;
    CUresult error = enqueue(stream, [=] { return transfer(to, host_pointer(from), bytes, from); });
    return error != CUDA_SUCCESS || is_pinned(to) ? error : drain(stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    DRIVER_CALL(CONTEXT);
    if (!allocation_of(to, bytes) || !allocation_of(from, bytes))
        return violation(CUDA_ERROR_INVALID_VALUE, "a range is not in one allocation");
    return enqueue(stream, [=] {
        open_memory();
        memcpy(host_pointer(to), host_pointer(from), bytes);
        return CUDA_SUCCESS;
    });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    DRIVER_CALL(CONTEXT);
    if (!allocation_of(to, bytes))
        return violation(CUDA_ERROR_INVALID_VALUE, "the range is not in one allocation");
    return enqueue(stream, [=] {
        open_memory();
        memset(host_pointer(to), value, bytes);
        return CUDA_SUCCESS;
    });
}
