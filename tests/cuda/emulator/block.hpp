/* Runs a grid, one block at a time, with a fiber for each thread that has to wait. */
#ifndef EMULATOR_BLOCK_HPP
#define EMULATOR_BLOCK_HPP

#include "state.hpp"

#include <vector>

struct dim3 {
    unsigned x, y, z;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

constexpr unsigned WARP = 32;

/* A kernel compiled for the host. Constructing one adds it to those that modules offer. */
struct Kernel {
    Kernel(const char *name, void (*entry)(const void *), size_t argument_bytes, int max_threads);
    const char *name;
    void (*entry)(const void *arguments);
    size_t argument_bytes;
    int max_threads;
};

CUresult run_grid(const Kernel &kernel, dim3 grid, unsigned threads, size_t shared_bytes,
                  const void *arguments);

/* The rest is for the thread that is running. */

/* Ends the launch with a sticky error, once the block is done. */
void fault(CUresult error, const char *what);

char *block_memory();
bool in_block_memory(const void *address, size_t bytes);
void block_barrier();

/* Waits for the whole warp to make the same call. `compute` runs once, on each lane's operands. */
using WarpOperation = void(void *const *lanes);
void warp_operation(WarpOperation *compute, void *operands);

/* The thread's unfinished asynchronous copies, oldest first. */
struct AsyncCopy {
    void *to;
    const void *from; /* nullptr: zeros */
    int group;
};

struct AsyncCopies {
    std::vector<AsyncCopy> pending;
    int committed;
};

AsyncCopies &async_copies();

} // namespace emulator
#endif
