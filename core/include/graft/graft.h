/* Graft's host API: load a graph, bind it to shapes and backends, run it.
 *
 * A runtime holds plugins and the host's hooks. A graph is immutable. An executor is a graph bound
 * to input shapes and a backend order. Each keeps what it was made from alive, so the three may be
 * destroyed in any order.
 *
 * Unless a call says otherwise: calls on a runtime or a graph may come from any threads at once; an
 * executor is used by one thread at a time; arguments are not kept after the call returns; and
 * `options` and `error` may be NULL. A call that fails to make an object sets its pointer to NULL.
 * The library never aborts, exits or prints. */
#ifndef GRAFT_H
#define GRAFT_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct graft_runtime graft_runtime;
typedef struct graft_graph graft_graph;
typedef struct graft_executor graft_executor;

/* The cause of a failure, as UTF-8. A call that succeeds leaves it as it was. */
typedef struct graft_error {
    char message[2048];
} graft_error;

/* The library's version, as "major.minor.patch". Static storage. */
GRAFT_EXPORT const char *graft_version(void);

/* A few words for a status, such as "device lost". Static storage. */
GRAFT_EXPORT const char *graft_status_name(graft_status status);

/* ---- Runtime ---- */

/* Hooks are called from any thread that is inside Graft, and must not call back into it. */
typedef struct graft_runtime_options {
    uint32_t size;
    uint32_t threads;        /* workers, the caller included; 0: one per CPU the process may use */
    bool no_default_plugins; /* do not load the `graft` folder beside the library */

    /* Bytes of host memory held at once; 0: no limit. Where the fastest kernels do not fit, leaner
     * ones are tried, and then later backends; see graft_report.fallback_count. */
    size_t memory_limit;

    void *user; /* the first argument of every hook */

    /* Give both or neither. `allocate` returns NULL when it cannot. */
    void *(*allocate)(void *user, size_t bytes, size_t alignment);
    void (*release)(void *user, void *memory, size_t bytes);

    void (*log)(void *user, graft_log_level level, const char *message);

    /* Calls job(argument, i) once for each i below `count`, which is at most `threads`, and returns
     * when all have returned. They may run at once, in any order, or on one thread. With this hook
     * Graft starts no threads. */
    void (*parallel_for)(void *user, uint32_t count, void (*job)(void *argument, uint32_t i),
                         void *argument);
} graft_runtime_options;

/* Makes a runtime that the caller owns. A default plugin that does not load is logged and listed
 * as unavailable; it does not fail this call. */
GRAFT_EXPORT graft_status graft_runtime_create(const graft_runtime_options *options,
                                               graft_runtime **runtime, graft_error *error);

/* Gives up the caller's hold; the hooks stay in use until its graphs and executors are gone too.
 * Like the other destroy calls, it accepts NULL. */
GRAFT_EXPORT void graft_runtime_destroy(graft_runtime *runtime);

/* Replaces `memory_limit` for what is allocated from now on. Nothing is freed. */
GRAFT_EXPORT void graft_runtime_set_memory_limit(graft_runtime *runtime, size_t bytes);

/* The runtime's allocator and log, as plugin.h gives them, for libraries that build on Graft. */
struct graft_host;
GRAFT_EXPORT const struct graft_host *graft_runtime_host(graft_runtime *runtime);

/* Loads one plugin file. A relative path starts at the working directory and is not searched for.
 * A second plugin of the same name is refused. */
GRAFT_EXPORT graft_status graft_plugin_load(graft_runtime *runtime, const char *path,
                                            graft_error *error);

/* Loads every plugin in a folder. Fails only if the folder cannot be read or memory runs out: a bad
 * plugin, or one whose name is already taken, is logged and listed as unavailable. */
GRAFT_EXPORT graft_status graft_plugin_load_folder(graft_runtime *runtime, const char *folder,
                                                   graft_error *error);

struct graft_plugin;
typedef const struct graft_plugin *graft_plugin_entry_fn(uint32_t abi_version);

/* Adds a plugin that is linked into the program. */
GRAFT_EXPORT graft_status graft_plugin_register(graft_runtime *runtime,
                                                graft_plugin_entry_fn *entry, graft_error *error);

/* The entries of the bundled CPU plugins, for programs that link `graft-plugins` statically. */
graft_plugin_entry_fn graft_cpu_ref_entry;
graft_plugin_entry_fn graft_cpu_simd_entry;

/* Hides a plugin from new executors. Its code stays mapped until the last one that uses it goes. */
GRAFT_EXPORT graft_status graft_plugin_unload(graft_runtime *runtime, const char *name,
                                              graft_error *error);

/* Loads the plugin's file afresh for new executors, while existing ones go on with the old code.
 * On failure the old plugin stays. Replace the file by renaming a new one over it, as linkers do:
 * writing into a mapped library crashes any program. */
GRAFT_EXPORT graft_status graft_plugin_reload(graft_runtime *runtime, const char *name,
                                              graft_error *error);

/* ---- Graph ---- */

typedef struct graft_graph_options {
    uint32_t size;
    const char *name;    /* stands for the graph in messages; the default is its path */
    const void *weights; /* a safetensors file in memory, in place of the one the graph names */
    size_t weights_size;
    bool borrow_weights; /* no copy: `weights` stays unchanged until graph and executors are gone */
    /* In place of `weights`: a safetensors file or an index of shards, which may lie anywhere. */
    const char *weights_path;

    /* Values that the host will give: inputs, weights, constants or the outputs of nodes. Only the
     * last need more than `size` and `name`: a `dtype`, `rank` and `shape`, where -1 is a size that
     * the binding gives. graft_graph_input then tells the type that each one takes. */
    const struct graft_port *inputs;
    size_t input_count;
    /* Any values, in place of the graph's own outputs. With either list, what the outputs do not
     * need is dropped, and so are the graph's inputs unless they are needed or listed. */
    const char *const *outputs;
    size_t output_count;
} graft_graph_options;

/* Loads a JSON graph and its weights. The caller owns the graph; the files are not read again. */
GRAFT_EXPORT graft_status graft_graph_load(graft_runtime *runtime, const char *path,
                                           const graft_graph_options *options, graft_graph **graph,
                                           graft_error *error);

/* As graft_graph_load, from memory. Weights come through `options`, never from the graph's key. */
GRAFT_EXPORT graft_status graft_graph_load_memory(graft_runtime *runtime, const void *json,
                                                  size_t json_size,
                                                  const graft_graph_options *options,
                                                  graft_graph **graph, graft_error *error);

GRAFT_EXPORT void graft_graph_destroy(graft_graph *graph);

/* An input or an output. It belongs to the graph or executor that returned it. */
typedef struct graft_port {
    uint32_t size;
    const char *name;
    graft_dtype dtype;
    int32_t rank;
    int64_t shape[GRAFT_MAX_RANK];       /* -1 for a symbol that is not bound yet */
    const char *symbols[GRAFT_MAX_RANK]; /* inputs: the symbol of each axis, or NULL */
    size_t bytes;                        /* executors: the buffer that a run needs */
    bool decides_shape; /* inputs: without graft_binding.values, some shapes vary */
    /* Where the graph has an image's channels: -3 for first, -1 for last, or 0 if it does not show.
     */
    int64_t channel_axis;

    /* Executors: an output whose shape depends on a run's data. It needs no buffer. Each run that
     * succeeds sets the type, shape, `bytes` and `data`, which last until the next run begins. */
    const void *data;
    bool shape_varies;

    bool any_shape; /* inputs: the graph declares none, so the binding gives the rank too */
} graft_port;

GRAFT_EXPORT size_t graft_graph_input_count(const graft_graph *graph);
GRAFT_EXPORT size_t graft_graph_output_count(const graft_graph *graph);

/* NULL past the last one. A graph knows only the names of its outputs: ask an executor for more. */
GRAFT_EXPORT const graft_port *graft_graph_input(const graft_graph *graph, size_t index);
GRAFT_EXPORT const graft_port *graft_graph_output(const graft_graph *graph, size_t index);

/* ---- Executor ---- */

/* What the host says about one input or output when an executor is made. */
typedef struct graft_binding {
    uint32_t size;
    const char *name; /* NULL: the graph's only input, or with `output` its only output */
    bool output;      /* needed only where `name` is NULL or belongs to an input too */
    int32_t rank;     /* inputs: the shape, which binds symbols; 0: as the graph declares it */
    int64_t shape[GRAFT_MAX_RANK];
    const void *values; /* inputs: fixes the values, by a copy; runs then ignore this input */
    size_t values_size;
    const char *domain; /* where its buffers will lie, such as "cuda"; NULL: host memory */
    graft_pixels pixels;
    float black, white;   /* pixels: their values in the tensor; if equal, 0 and 1 (255 for u8) */
    bool inherited;       /* graft_executor_get_binding sets this, and deriving needs it */
    int64_t channel_axis; /* pixels: -3 for channels first, -1 for last; 0: as the port has them */
    /* Inputs: the output whose result is this input in the next run. The executor keeps that state,
     * which starts as zeros, and runs ignore the caller's buffers for both ports. */
    const char *state;
    /* Pixels: each channel of the tensor holds (value - mean) / deviation. A deviation of 0 is 1.
     */
    float mean[4], deviation[4];
    /* Pixels with a domain: a run's `data` leads to that domain's description of an image, such as
     * a graft_vulkan_image, and the other members of its graft_input or graft_output are 0. */
    bool image;
    bool linear; /* pixels: the frame holds linear light, and the tensor sRGB-encoded colours */
    bool premultiplied; /* pixels: the frame's colours are multiplied by alpha, and the tensor's not
                         */
} graft_binding;

typedef enum graft_verify {
    GRAFT_VERIFY_OFF = 0,
    /* Each run poisons every step's outputs and workspace, and compares its result with the
     * reference. A backend that disagrees loses the node to the next one. Slow, it allocates, and
     * only graft_run does it. */
    GRAFT_VERIFY_RESULTS = 1,
    /* The same, and outputs and workspace are guarded at both ends, and inputs must come back
     * untouched. */
    GRAFT_VERIFY_MEMORY = 2,
    GRAFT_VERIFY_32_BITS = 0x7fffffff
} graft_verify;

typedef struct graft_executor_options {
    uint32_t size;
    const graft_binding *bindings;
    size_t binding_count;
    const char *backends; /* "a,b,c", the whole list; NULL or "": the default order */
    const char *deny;     /* rules "BACKEND[:OP[:TERM+TERM...]]", separated by commas */
    graft_precision precision;
    uint32_t threads;      /* at most the runtime's; 0: the runtime's */
    uint32_t device_index; /* which device of a domain, where there are several */
    void *queue;      /* the host's own queue to work on (a CUstream), while executors use it */
    bool no_rewrites; /* run the nodes as written; constants are still folded */
    bool no_fusion;   /* offer plugins one node at a time */
    bool profile;     /* time each step of a run, waiting for the device after each */
    graft_verify verify;
    bool inherited;           /* graft_executor_get_options sets this, and deriving needs it */
    const char *queue_domain; /* of `queue`, such as "cuda"; NULL: the first device that opens */
    uint64_t seed;            /* of random ops */
    /* The host's own device, in the sized struct that `queue_domain` defines, such as a
     * graft_vulkan_device. The struct is copied. */
    const void *device;
    /* What graft_tune gave, or NULL. One that is stale or damaged is logged and ignored. */
    const char *tuning;
} graft_executor_options;

/* Binds shapes, places every node and takes all the memory that runs need. The caller owns the
 * executor. GRAFT_UNSUPPORTED means that no listed backend takes some node. */
GRAFT_EXPORT graft_status graft_executor_create(graft_graph *graph,
                                                const graft_executor_options *options,
                                                graft_executor **executor, graft_error *error);

/* Makes another executor of the same graph, on the plugins as they are now. It may be called from
 * any thread while `from` runs, takes no workers from it, and never changes it.
 *
 * What you do not edit stays as it is: fill `options` with graft_executor_get_options, and a
 * binding for each port that is to change with graft_executor_get_binding, and edit those. Every
 * value then means what it means to graft_executor_create. A struct that was made afresh is
 * refused, since its zeros would undo settings unseen. NULL `options` edits nothing.
 *
 * Backends that failed in `from` get another chance. State whose shape is unchanged is taken over
 * when the new executor is first used, as `from` has left it by then; `from` must be idle. */
GRAFT_EXPORT graft_status graft_executor_derive(const graft_executor *from,
                                                const graft_executor_options *options,
                                                graft_executor **executor, graft_error *error);

/* Fills `options`, whose `size` the caller sets, with the executor's own, less the bindings. The
 * strings belong to the executor. Any thread. */
GRAFT_EXPORT void graft_executor_get_options(const graft_executor *executor,
                                             graft_executor_options *options);

/* Likewise for one port's binding, which the caller picks by setting `name` and `output` too. An
 * input's comes with its whole shape. */
GRAFT_EXPORT graft_status graft_executor_get_binding(const graft_executor *executor,
                                                     graft_binding *binding, graft_error *error);

/* Abandons a run that is under way, and waits for its devices. */
GRAFT_EXPORT void graft_executor_destroy(graft_executor *executor);

/* With every shape resolved; NULL past the last one. Any thread, unless its shape varies. */
GRAFT_EXPORT const graft_port *graft_executor_input(const graft_executor *executor, size_t index);
GRAFT_EXPORT const graft_port *graft_executor_output(const graft_executor *executor, size_t index);

/* ---- Running ---- */

/* The caller's buffers: dense, row-major, aligned to their element, and at least as large as the
 * port's `bytes`. No output may overlap another buffer. */
typedef struct graft_input {
    const void *data; /* a host address, or a handle in the binding's domain (a CUdeviceptr) */
    size_t bytes;
    size_t row_pitch; /* pixels: bytes from one row to the next; 0: tightly packed */
    size_t offset;    /* where the `bytes` begin, counted from `data` */
} graft_input;

typedef struct graft_output {
    void *data;
    size_t bytes;
    size_t row_pitch;
    size_t offset;
} graft_output;

/* Runs the graph and waits for the result. Buffers come in the graph's order. When a backend fails,
 * its nodes move to the next one and the run is repeated; only then does this call allocate. */
GRAFT_EXPORT graft_status graft_run(graft_executor *executor, const graft_input *inputs,
                                    size_t input_count, const graft_output *outputs,
                                    size_t output_count, graft_error *error);

/* As graft_run, but it does not wait for outputs that lie on the host's Vulkan device: what the
 * host puts on its queue afterwards sees them. The CPU waits only for results that it needs itself.
 * The next run may follow at once, and graft_poll and graft_wait tell when the device has finished.
 * A bad value that the device meets is reported by one of those, or by a later run. */
GRAFT_EXPORT graft_status graft_enqueue(graft_executor *executor, const graft_input *inputs,
                                        size_t input_count, const graft_output *outputs,
                                        size_t output_count, graft_error *error);

/* Starts a run: checks the buffers and hands devices whatever they can begin. CPU work is left to
 * graft_poll and graft_wait. The buffers' memory is in use until one of those returns anything but
 * GRAFT_PENDING. None of the three allocates, logs or places again: after a backend's failure they
 * repeat that failure until graft_recover is called. */
GRAFT_EXPORT graft_status graft_submit(graft_executor *executor, const graft_input *inputs,
                                       size_t input_count, const graft_output *outputs,
                                       size_t output_count, graft_error *error);

/* Works on the submitted run for about `microseconds`, and never waits for a device. It returns
 * GRAFT_PENDING while work is left. Each call does at least one part of a step, if one is ready. */
GRAFT_EXPORT graft_status graft_poll(graft_executor *executor, uint32_t microseconds,
                                     graft_error *error);

/* Finishes the submitted run. */
GRAFT_EXPORT graft_status graft_wait(graft_executor *executor, graft_error *error);

/* Moves the nodes that failed to their next backends, after which the run may be submitted again.
 * It allocates and logs, so a host with a deadline hands the executor to another thread for it. */
GRAFT_EXPORT graft_status graft_recover(graft_executor *executor, graft_error *error);

/* From any thread: makes the run under way end soon with GRAFT_CANCELLED, and with outputs that are
 * partly written. Work that a device has been given still finishes. A request is never lost: if it
 * comes between runs, or too late for one, it ends the next. Several count as one. */
GRAFT_EXPORT void graft_cancel(graft_executor *executor);

/* ---- State: not while a run is under way. None of these allocates. ---- */

/* Sets all state to zeros, and starts random ops from their first numbers again. */
GRAFT_EXPORT graft_status graft_state_reset(graft_executor *executor, graft_error *error);

/* Copy the state of one input, as a dense tensor of exactly its port's `bytes`. */
GRAFT_EXPORT graft_status graft_state_read(graft_executor *executor, size_t input, void *data,
                                           size_t bytes, graft_error *error);
GRAFT_EXPORT graft_status graft_state_write(graft_executor *executor, size_t input,
                                            const void *data, size_t bytes, graft_error *error);

#ifdef __cplusplus
}
#endif

#include "report.h"

#endif
