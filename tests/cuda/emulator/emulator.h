/* A stand-in for the CUDA driver, libcuda.so.1, that runs the plugins' kernel sources on the CPU.
 *
 * It is stricter than a GPU. Work waits in its stream until somebody asks for it, device memory
 * begins as NaN and faults when the host touches it, and a call that breaks one of the driver's
 * rules is printed and counted. A test links to it; any other program finds it through
 * LD_LIBRARY_PATH, and sets it up with the variables named below. */
#ifndef EMULATOR_H
#define EMULATOR_H

#include <cuda.h>
#include <graft/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The order in which blocks start, and in which threads run from one barrier to the next. */
typedef enum emulator_order {
    EMULATOR_FORWARD,
    EMULATOR_REVERSE,
    EMULATOR_SHUFFLED
} emulator_order;

typedef struct emulator_settings {
    int capability;       /* CUDA_EMULATOR_SM: 90 */
    int multiprocessors;  /* CUDA_EMULATOR_MULTIPROCESSORS: 132 */
    int devices;          /* CUDA_EMULATOR_DEVICES: 1, and at most 4 */
    emulator_order order; /* CUDA_EMULATOR_ORDER: 0, 1 or 2 */
    int driver_version;
    int max_shared_bytes; /* 0: as on the real GPU of that capability */
    int max_registers;    /* of a block */
    int max_blocks;       /* along x */
    size_t memory_bytes;

    /* CUDA_EMULATOR_FAULT_AT: the kernel with this number, counted in `kernels`, hits an illegal
     * address, which is sticky. 0: none. */
    long fault_at;
    /* CUDA_EMULATOR_BROKEN: kernels whose name holds this do nothing. */
    const char *broken;
    /* The call with this number, counted in `calls`, returns `failure` and does nothing. Calls that
     * free or restore something are neither counted nor failed. 0: none. */
    long fail_at;
    CUresult failure;
    /* Not NULL: it is the call of this name that returns `failure`, every time. */
    const char *failing_call;
    /* Not NULL: called before each call, as if another thread of the host had its turn. */
    void (*meanwhile)(void);
} emulator_settings;

typedef struct emulator_counts {
    long calls;
    long violations; /* broken rules, of the driver or of the hardware */
    long objects;    /* alive now: allocations, streams, events, graphs, modules, held contexts */
    long allocations;
    long launches, graph_launches; /* enqueued by the host, outside any graph */
    long node_updates;
    long kernels; /* that ran, by either way */
    long uploads, downloads;
    long pageable_copies; /* those of the two whose host side was not pinned */
} emulator_counts;

/* Both may be changed while no other thread is in the driver. */
GRAFT_EXPORT emulator_settings *emulator_setup(void);
GRAFT_EXPORT emulator_counts *emulator_count(void);

/* How often the kernel of this name has run. */
GRAFT_EXPORT long emulator_runs_of(const char *kernel);

/* Lets a stand-in for another library work on a stream as a kernel does: `work` gets a copy of
 * `arguments`, may touch device memory, and must not call the driver. Events see it take
 * `microseconds`, where a kernel takes 1. */
GRAFT_EXPORT CUresult emulator_enqueue(CUstream stream, void (*work)(const void *arguments),
                                       const void *arguments, size_t bytes, long microseconds);

#ifdef __cplusplus
}
#endif
#endif
