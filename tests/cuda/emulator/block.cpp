/* Each warp runs as far ahead of the others as the barriers let it, which is the order that shows
 * a missing barrier soonest. */
#include "block.hpp"

#include "fiber.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <string>

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr unsigned MAX_THREADS = 1024;
constexpr size_t SHARED_ALIGNMENT = 128;

struct Thread {
    Fiber *fiber; /* nullptr until it starts */
    AsyncCopies copies;
};

struct Warp {
    WarpOperation *operation;
    void *operands[WARP];
    unsigned arrived[WARP];
    unsigned count;
};

struct Block {
    const Kernel *kernel;
    const void *arguments;
    char *shared;
    size_t shared_bytes;
    CUresult error;
    std::vector<unsigned> order; /* the first to run is last */
    std::vector<unsigned> ready; /* a stack */
    unsigned at_barrier, finished;
    Thread threads[MAX_THREADS];
    Warp warps[MAX_THREADS / WARP];
} block;

Fiber scheduler;
std::vector<std::unique_ptr<Fiber>> fibers;
std::vector<Fiber *> idle;

void run_threads();

Fiber *idle_fiber() {
    if (idle.empty())
        return fibers.emplace_back(std::make_unique<Fiber>(run_threads)).get();
    Fiber *fiber = idle.back();
    idle.pop_back();
    return fiber;
}

/* Leaves `from` for the next thread that is ready, or for the scheduler if none is. */
void run_next(Fiber *from) {
    Fiber *to = &scheduler;
    if (!block.ready.empty()) {
        threadIdx.x = block.ready.back();
        block.ready.pop_back();
        Thread &thread = block.threads[threadIdx.x];
        to = thread.fiber = thread.fiber ? thread.fiber : idle_fiber();
    }
    if (to != from)
        from->switch_to(*to);
}

/* A fiber whose thread ends takes the next one, so threads that never wait need no switches. */
void run_threads() {
    for (;;) {
        block.kernel->entry(block.arguments);
        Thread &thread = block.threads[threadIdx.x];
        if (!thread.copies.pending.empty())
            fault(CUDA_ERROR_LAUNCH_FAILED, "a thread ended with copies under way");
        block.finished++;
        idle.push_back(thread.fiber);
        run_next(thread.fiber);
    }
}

std::vector<unsigned> ordered(size_t count, unsigned seed) {
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), 0);
    if (settings.order == EMULATOR_REVERSE)
        std::reverse(order.begin(), order.end());
    if (settings.order == EMULATOR_SHUFFLED)
        std::shuffle(order.begin(), order.end(), std::minstd_rand(seed));
    return order;
}

void run_block() {
    constexpr int NAN_BYTE = 0xff;
    memset(block.shared, NAN_BYTE, block.shared_bytes);
    for (unsigned i = 0; i < blockDim.x; i++) {
        block.threads[i].fiber = nullptr;
        block.threads[i].copies.pending.clear();
        block.threads[i].copies.committed = 0;
        block.warps[i / WARP].count = 0;
    }
    block.at_barrier = block.finished = 0;
    block.ready = block.order;
    run_next(&scheduler);
    if (block.finished < blockDim.x) {
        fault(CUDA_ERROR_LAUNCH_TIMEOUT, "some threads wait for others that never come");
        idle.clear();
        fibers.clear();
    }
}

} // namespace

CUresult run_grid(const Kernel &kernel, dim3 grid, unsigned threads, size_t shared_bytes,
                  const void *arguments) {
    void *shared = nullptr;
    if (posix_memalign(&shared, SHARED_ALIGNMENT, std::max<size_t>(shared_bytes, 1)) != 0)
        abort();
    block.kernel = &kernel;
    block.arguments = arguments;
    block.shared = static_cast<char *>(shared);
    block.shared_bytes = shared_bytes;
    block.error = CUDA_SUCCESS;
    block.order = ordered(threads, counts.kernels);
    std::reverse(block.order.begin(), block.order.end());
    gridDim = grid;
    blockDim = {threads, 1, 1};
    for (unsigned index : ordered(size_t{grid.x} * grid.y * grid.z, counts.kernels)) {
        blockIdx = {index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y};
        if (block.error == CUDA_SUCCESS)
            run_block();
    }
    free(shared);
    return block.error;
}

void fault(CUresult error, const char *what) {
    if (block.error == CUDA_SUCCESS)
        block.error = violation(error, (std::string(block.kernel->name) + ": " + what).c_str());
}

char *block_memory() {
    return block.shared;
}

bool in_block_memory(const void *address, size_t bytes) {
    auto offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(block.shared);
    return offset <= block.shared_bytes && bytes <= block.shared_bytes - offset;
}

void block_barrier() {
    if (++block.at_barrier == blockDim.x) {
        block.at_barrier = 0;
        block.ready = block.order;
    }
    run_next(block.threads[threadIdx.x].fiber);
}

void warp_operation(WarpOperation *compute, void *operands) {
    Warp &warp = block.warps[threadIdx.x / WARP];
    if (warp.count > 0 && warp.operation != compute)
        fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the lanes of a warp are in different operations");
    warp.operation = compute;
    warp.operands[threadIdx.x % WARP] = operands;
    warp.arrived[WARP - ++warp.count] = threadIdx.x;
    if (warp.count == WARP) {
        if (block.error == CUDA_SUCCESS)
            compute(warp.operands);
        warp.count = 0;
        block.ready.insert(block.ready.end(), warp.arrived, warp.arrived + WARP);
    }
    run_next(block.threads[threadIdx.x].fiber);
}

AsyncCopies &async_copies() {
    return block.threads[threadIdx.x].copies;
}

} // namespace emulator
