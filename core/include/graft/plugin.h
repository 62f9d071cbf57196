/* Graft's plugin ABI. A plugin exports graft_plugin_entry and imports nothing from libgraft.
 *
 *   create, destroy    once per runtime
 *   open, close        once per device
 *   attach, detach     once per executor
 *   prepare, release   once per step, and between them run, any number of times
 *
 * Only `prepare` and `run` are required. Each level's state is handed to the next; where a level's
 * call is NULL, the state of the level above passes through. No call may abort, exit, print or let
 * an exception out. Calls for one executor come one at a time, though not always from one thread;
 * calls for different executors come at once. A struct whose functions take it as their first
 * argument must be given to them itself, and not a copy. */
#ifndef GRAFT_PLUGIN_H
#define GRAFT_PLUGIN_H

#include "node.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Growth leaves this as it is: it names what a core must speak for a plugin to load at all. */
#define GRAFT_ABI_VERSION 1

/* The runtime's services. Valid from create to destroy, on any thread, but not during run. */
typedef struct graft_host {
    uint32_t size;
    /* From the host's allocator: zeroed, aligned to 64 bytes, or NULL. `release` accepts NULL. */
    void *(*allocate)(const struct graft_host *host, size_t bytes);
    void (*release)(const struct graft_host *host, void *memory);
    void (*log)(const struct graft_host *host, graft_log_level level, const char *message);
    /* The core's table for a named extension, or NULL. */
    const void *(*extension)(const struct graft_host *host, const char *id);
} graft_host;

/* One piece of a parallel loop. No two pieces that run at once have the same `worker`. A piece
 * never waits for another, starts no loop of its own, and sets and restores whatever floating-point
 * state it needs. */
typedef void graft_piece_fn(void *argument, size_t piece, uint32_t worker);

typedef struct graft_workers {
    uint32_t size;
    uint32_t count; /* every `worker` is below this; the same at prepare and in every run */
    /* Calls `function` for each piece below `pieces`, and returns when all are done. Neighbouring
     * pieces tend to go to one worker. A single piece runs on the caller and wakes nobody. Once a
     * run is cancelled, pieces are skipped. */
    void (*parallel_for)(const struct graft_workers *workers, size_t pieces,
                         graft_piece_fn *function, void *argument);
} graft_workers;

/* Writes every byte of a pack into `memory`: on the host, aligned to 64 bytes, not zeroed. */
typedef void graft_fill_fn(void *argument, void *memory);

/* An offer of nodes, and the plugin's answer. The struct itself lasts for the call to prepare. The
 * claimed nodes, their tensors and their attributes stay where they are until release. */
typedef struct graft_step {
    uint32_t size;
    const graft_host *host;
    const graft_workers *workers;
    const graft_node *const *nodes; /* in an order that can run; each fits a row of the table */
    size_t node_count;              /* 1 unless the plugin fuses; at most 32 */
    graft_precision precision;      /* under F16 the tensors already have their new type */
    bool insist;                    /* no later backend will do, so do not answer GRAFT_DEFERRED */
    void *queue;                    /* the executor's native queue on the device, for tuning */

    /* Zeroed memory, aligned to 64 bytes, that the core frees after release or a failed prepare. */
    void *(*allocate)(struct graft_step *step, size_t bytes);

    /* Gives a read-only repacking of a constant, in the plugin's domain, valid until release. It is
     * made once for each constant, plugin instance, device and key, and shared among executors, so
     * the key must hold all else that its bytes depend on. `fill` is called before this returns, if
     * at all, and may use `workers`. On failure, return the status from prepare. */
    graft_status (*pack)(struct graft_step *step, const graft_tensor *constant, const void *key,
                         size_t key_bytes, size_t bytes, graft_fill_fn *fill, void *argument,
                         graft_buffer *packed);

    /* The answer. */
    void *kernel;           /* handed to run and release */
    size_t claimed;         /* how many of the first nodes the kernel does; preset to 1 */
    size_t workspace_bytes; /* scratch for a run; other steps overwrite it */
    uint32_t part_count;    /* above 1: a run may be split, so that a frame need not wait for all */
    graft_accuracy accuracy;
    bool recordable;         /* on a device: run may be recorded once and replayed from then on */
    const char *kernel_name; /* for reports; valid until release; may be NULL */

    /* Since 1.1, and part of the offer: memory is short, so pick the kernel with the smallest packs
     * and workspace. */
    bool lean;

    /* On a device, for a kernel that can meet a bad value, such as an index out of range. Called
     * each time the queue has drained, whether or not the kernel ran. It returns GRAFT_INVALID,
     * once, if the kernel met one, and like run it allocates nothing. Set it only if `size` covers
     * it. */
    graft_status (*check)(void *kernel, graft_reason *reason);

    /* With GRAFT_PLUGIN_FUSES_SUBGRAPHS, in place of `claimed` unless it is 0: bit i claims
     * nodes[i]. Bit 0 must be set. Set it only if `size` covers it. */
    uint32_t claimed_nodes;
} graft_step;

typedef struct graft_call {
    uint32_t size;
    const graft_node *const *nodes; /* the claimed ones; their tensors now have `data` */
    size_t node_count;
    const graft_workers *workers;
    graft_buffer workspace; /* aligned to 64 bytes on the host and to 256 on a device */
    void *queue;            /* the native queue to enqueue on; NULL on the host */
    /* The parts to do: usually all. A split run calls for them in order, and keeps the workspace
     * and the outputs in between. The result must not depend on the split. */
    uint32_t first_part, end_part;
    /* For random ops: the executor's seed, and how many of its runs have succeeded before this. */
    uint64_t seed, run_number;
} graft_call;

/* What open is given, and its answer. */
typedef struct graft_session {
    uint32_t size;
    const graft_host *host;
    uint32_t device_index;
    void *device; /* the native device (a CUcontext), whoever provides it; NULL on the host */

    void *state;           /* handed to attach and close; preset to the instance */
    const graft_row *rows; /* preset to the plugin's; may be narrowed, and lasts until close */
    size_t row_count;
    const char *note; /* the device and its driver, for reports and tuning; lasts until close; may
                         be NULL */
    /* The CPU stands in for the device, so tuning does not try it unasked. Since 1.1: set it only
     * if `size` covers it. */
    bool emulated;
} graft_session;

enum {
    GRAFT_PLUGIN_FUSES = 1,     /* offer runs of nodes; after a refusal comes the bare node */
    GRAFT_PLUGIN_FAST_F16 = 2,  /* under GRAFT_PRECISION_F16, offer f32 nodes as f16 */
    GRAFT_PLUGIN_RESIDENT = 4,  /* never unmap this code, and so refuse to reload it */
    GRAFT_PLUGIN_REFERENCE = 8, /* cpu_ref alone: the oracle for folding and verification */
    /* Offer nodes that are not consecutive, or that views connect; any of them may be claimed. */
    GRAFT_PLUGIN_FUSES_SUBGRAPHS = 16,
    /* In the default order only where the options name its domain, for the queue or a binding. Nor
     * is it given a queue that names no domain. */
    GRAFT_PLUGIN_OPT_IN = 32
};

typedef struct graft_plugin {
    uint32_t size;
    uint32_t abi_version; /* the one it speaks: GRAFT_ABI_VERSION, when built */
    const char *name;     /* letters, digits, '_' and '-'; at most 63 */
    const char *version;
    int32_t priority; /* higher comes first: cudnn 400, cuda_native 300, cpu_simd 100, cpu_ref 0 */
    uint32_t flags;
    const char *domain; /* where its tensors lie; NULL: host memory. See ext/device.h */
    const graft_row *rows;
    size_t row_count;

    /* Builds the kernel for nodes[0], or for more, and may allocate, pack and tune. GRAFT_DEFERRED
     * and every failure pass the node on, and release is not called. */
    graft_status (*prepare)(void *state, graft_step *step, graft_reason *reason);

    /* Writes every element of the step's outputs and nothing else but the workspace. It allocates
     * nothing, takes no lock, and on a device only enqueues. GRAFT_INVALID blames the input's
     * values and ends the run; any other failure moves the nodes to the next backend. */
    graft_status (*run)(void *kernel, const graft_call *call, graft_reason *reason);

    /* Called once the kernel's queue has drained. */
    void (*release)(void *kernel);

    /* Once per runtime. Nothing here may need a CPU feature, a driver or a device. */
    graft_status (*create)(const graft_host *host, void **instance, graft_reason *reason);
    void (*destroy)(void *instance);

    /* Once per device, or once for the host, when an executor's order first reaches the plugin. A
     * failure makes it unavailable, with that reason. */
    graft_status (*open)(void *instance, graft_session *session, graft_reason *reason);
    void (*close)(void *session_state);

    /* Once per executor, before its first prepare, for what threads cannot share. */
    graft_status (*attach)(void *session_state, void *queue, void **state, graft_reason *reason);
    void (*detach)(void *state);

    /* The plugin's table for a named extension (see ext/), or NULL. Any time after create. */
    const void *(*extension)(void *instance, const char *id);
} graft_plugin;

/* Called first, with the newest version that the core speaks. It does no work, and returns a
 * description in static storage. To link a plugin statically, rename it with
 * -Dgraft_plugin_entry=NAME and give NAME to graft_plugin_register. */
GRAFT_EXPORT const graft_plugin *graft_plugin_entry(uint32_t abi_version);

#ifdef __cplusplus
}
#endif

#include "plugin_helpers.h"

#endif
