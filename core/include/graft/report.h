/* Who runs what, and why. Part of graft.h: include that. */
#ifndef GRAFT_REPORT_H
#define GRAFT_REPORT_H

#include "graft.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Plugins ---- */

typedef struct graft_plugin_info {
    uint32_t size;
    const char *name; /* the file's name, for one that was not loaded */
    const char *version;
    const char *path;   /* NULL if linked in */
    const char *domain; /* NULL: host memory */
    int32_t priority;
    bool reference;
    bool available;
    const char *reason; /* why it is unavailable; otherwise a note such as the device, or "" */
    const graft_row *const *rows;
    size_t row_count;
    const char *const *examples; /* for each row: its custom op's example graph, or NULL */
} graft_plugin_info;

/* Calls `visit` for each plugin in the default order, then for each that hosts must ask for, such
 * as vulkan, and then for each file in a folder that was not loaded. `info` is valid during that
 * call, which may call Graft. With `open_devices`, each plugin opens its first device, so that
 * `available` and the table are final; without it, a plugin that loaded counts as available. */
GRAFT_EXPORT graft_status graft_plugin_list(graft_runtime *runtime, bool open_devices,
                                            void (*visit)(void *user,
                                                          const graft_plugin_info *info),
                                            void *user, graft_error *error);

/* ---- Placement ---- */

typedef enum graft_cause {
    GRAFT_CAUSE_UNAVAILABLE = 1, /* the backend is missing, or it or its device cannot be used */
    GRAFT_CAUSE_DENIED = 2,      /* one of the host's `deny` rules matches */
    GRAFT_CAUSE_TABLE = 3,       /* no row of its table admits the node */
    GRAFT_CAUSE_PREPARE = 4,     /* its prepare refused, deferred or failed */
    GRAFT_CAUSE_RUN = 5,         /* its kernel failed in a run, or gave a wrong result */
    GRAFT_CAUSE_MEASURED = 6,    /* tuning found it slower, or its result wrong */
    GRAFT_CAUSE_32_BITS = 0x7fffffff
} graft_cause;

/* Why one backend does not run a node. */
typedef struct graft_refusal {
    uint32_t size;
    const char *backend;
    graft_status status;   /* GRAFT_UNSUPPORTED, GRAFT_DEFERRED, GRAFT_MISMATCH, or the failure */
    const char *attribute; /* the attribute or property to blame, or "" */
    const char *reason;    /* a sentence, with the attribute's value */
    graft_cause cause;
} graft_refusal;

typedef enum graft_fate {
    GRAFT_FATE_RUNS = 0,   /* a backend runs it */
    GRAFT_FATE_MERGED = 1, /* a rewrite made it part of the node `merged_into` */
    GRAFT_FATE_FOLDED = 2, /* computed once, before any run */
    GRAFT_FATE_VIEW = 3,   /* another name for its input's memory: no work */
    GRAFT_FATE_UNUSED = 4, /* no output needs it */
    GRAFT_FATE_COPY = 5,   /* a copy or a pixel conversion that the core itself does */
    GRAFT_FATE_LATER = 6,  /* its shape depends on data, so it is placed during a run */
    GRAFT_FATE_32_BITS = 0x7fffffff
} graft_fate;

typedef struct graft_node_info {
    uint32_t size;
    const char *name;
    const char *op; /* as the graph spells it */
    graft_fate fate;
    bool added;              /* not in the graph: a conversion, a copy, or the work of a rewrite */
    const char *merged_into; /* NULL unless merged */
    const char *backend;     /* NULL unless it runs, or is merged into a node that does */
    const char *attributes;  /* those away from their defaults, as "groups=4 stride=[2,2]" */
    const char *const *inputs; /* the names of values; "" where an optional one is left out */
    size_t input_count;
    const char *const *outputs;
    size_t output_count;
    graft_dtype dtype; /* these four describe the first output, where it is computed */
    graft_layout layout;
    int32_t rank;
    int64_t shape[GRAFT_MAX_RANK];
    const graft_refusal *const *refusals;
    size_t refusal_count;
    int32_t row;  /* the row of the backend's table that admitted it, or -1 */
    int32_t step; /* its place in the run, or -1; fused nodes share a step */

    /* These describe the whole step, and stand on its first node alone. */
    const char *kernel; /* the plugin's name for what it runs, or "" */
    graft_accuracy accuracy;
    double flops;        /* two per multiply-add of the plain algorithm */
    double bytes;        /* read and written, at the least */
    double milliseconds; /* the last run, with `profile` */
    double error;        /* the last run's distance from the reference, with `verify` */
    bool not_finite;     /* with `verify`: the step wrote a NaN or an infinity */

    /* Since 1.1. Under GRAFT_PRECISION_F16, on a backend that gains from it: why this node stays in
     * f32. Otherwise NULL. */
    const char *f32_reason;
    /* With `verify`: the plugin that the step was compared with, or NULL if it was not compared. */
    const char *compared_with;
    /* With a tuning: the times that decided, as "vulkan 4.1 ms, cpu_simd 0.9 ms". They are for all
     * the nodes in a row that have the same text. Otherwise NULL. */
    const char *measured;
} graft_node_info;

/* Host memory is counted in every member but `device`. */
typedef struct graft_memory_info {
    uint32_t size;
    size_t arena;   /* this executor's values and workspace */
    size_t packed;  /* packed weights, shared by the executors of the graph */
    size_t weights; /* the graph's own weights and what was folded from them, shared too */
    size_t device;  /* this executor's arena and packed weights on devices */
    size_t total;   /* all that the runtime holds, as `memory_limit` counts it */
    size_t ports;   /* the caller's buffers for one run, which are no part of `total` */
} graft_memory_info;

typedef struct graft_report {
    uint32_t size;
    const graft_node_info *const *nodes; /* all of the graph's nodes, and the added ones */
    size_t node_count;
    const graft_memory_info *memory;
    uint32_t recoveries; /* how often nodes have moved since the executor was made */
    /* Nodes that an earlier backend lost by failing, as when `memory_limit` left it no room. Unless
     * this is 0, the executor may be far slower than it could be; their refusals say why. */
    size_t fallback_count;
    /* One for each name in the options `backends` and `deny` that matches no plugin. */
    const graft_refusal *const *unknown_backends;
    size_t unknown_backend_count;
    const char *tuning_ignored; /* why the option `tuning` is not used, or NULL */
} graft_report;

/* Describes the placement as it is now; nodes that do work come in the order they run. The caller
 * owns the report, which stays valid whatever becomes of the executor. */
GRAFT_EXPORT graft_status graft_report_create(const graft_executor *executor, graft_report **report,
                                              graft_error *error);
GRAFT_EXPORT void graft_report_destroy(graft_report *report);

/* Tells what graft_executor_create would take, without taking the arena. Weights are packed and
 * stay with the graph. The caller sets `memory->size`. */
GRAFT_EXPORT graft_status graft_executor_measure(graft_graph *graph,
                                                 const graft_executor_options *options,
                                                 graft_memory_info *memory, graft_error *error);

/* ---- Verification ---- */

/* The output that is furthest from the reference. */
typedef struct graft_comparison {
    uint32_t size;
    size_t output; /* its index */
    double error;  /* relative, in the Euclidean norm */
    double bound;  /* only an output that is sensitive to rounding passes with a larger error */
} graft_comparison;

/* Compares what a run wrote to `outputs` with the reference's result for the same inputs, from the
 * graph as written and in its own types. GRAFT_MISMATCH means that an output is outside the bounds
 * of docs/accuracy.md. The buffers must be tensors in host memory. Slow, and it allocates.
 * `comparison` may be NULL; otherwise the caller sets its `size`. */
GRAFT_EXPORT graft_status graft_verify_outputs(graft_executor *executor, const graft_input *inputs,
                                               size_t input_count, const graft_output *outputs,
                                               size_t output_count, graft_comparison *comparison,
                                               graft_error *error);

#ifdef __cplusplus
}
#endif
#endif
