/* An executor: a program, the backends that may run it, and the plan that says which does what.
 *
 * After a failure the plan is thrown away and made again, with a ban on what failed. Packs are
 * cached, so that costs little, and there is only one way in which nodes are ever placed. */
#ifndef GRAFT_EXECUTOR_H
#define GRAFT_EXECUTOR_H

#include "program.h"
#include "rules.h"

enum { LONGEST_OFFER = 32, PIXEL_BYTES = 4 };

/* Where values can lie: the host, or one device with this executor's queue on it. */
typedef struct site {
    struct site *next;
    device *device; /* NULL: the host */
    const char *domain;
    void *queue, *native_queue;
    bool has_queue;
    bool has_ports;       /* callers' buffers lie here */
    graft_status failure; /* once set, nothing is placed here */
    graft_reason why;
    void *arena;
    size_t arena_bytes;
} site;

/* One entry of the backend order. */
typedef struct candidate {
    const char *name;
    backend *backend; /* NULL if there is no such plugin */
    bool reached;     /* the rest is set when the order first comes to it */
    graft_status status;
    graft_reason why; /* it is unavailable */
    bool denied;      /* and that by a rule */
    const session *session;
    site *site;
    bool attached, logged;
    void *state;
    struct ban *convert_ban;
} candidate;

/* A backend has failed at a node, or at fusing it. */
typedef struct ban {
    struct ban *next;
    const candidate *of;
    graft_status status;
    graft_reason why;
    struct ban *fusion; /* set if only fusing is banned: the record that the step's nodes share */
    bool explained;     /* in that record: one of the nodes has since failed alone */
} ban;

/* Bytes that one or more forms lie in. */
typedef struct storage {
    site *site;
    size_t bytes;
    size_t port;      /* it is the caller's buffer for this port, unless NONE */
    bool is_constant; /* or else it may be a constant's, at `fixed` */
    graft_buffer fixed;
    size_t offset;          /* or else it lies here in the arena, or in its parent */
    struct storage *parent; /* the outermost concatenation that it is part of */
    const int64_t *strides; /* the parent's, if it is not dense there */
    bool is_nesting;
    size_t dense_users; /* operands and views that need it dense */
    size_t first_step, last_step;
    struct storage *next_to_start, *next_to_end;
    struct span *span;
} storage;

/* The storage that holds this one, or itself. */
static inline storage *root_of(storage *part) {
    return part->parent ? part->parent : part;
}

static inline size_t offset_in_root(const storage *part) {
    return part->parent ? part->offset : 0;
}

/* A value in one place, layout and type. */
typedef struct form {
    struct form *next;
    graft_layout layout;
    graft_dtype dtype;
    storage *storage;
} form;

/* A step's use of a value. */
typedef struct operand {
    graft_tensor tensor; /* first: this is what a plugin holds */
    struct operand *next;
    value *value;
    constant *constant;
    bool written;
    storage *storage; /* NULL if a run does not touch it */
    bool needs_dense;
} operand;

typedef enum step_kind { STEP_KERNEL, STEP_COPY, STEP_READ_PIXELS, STEP_WRITE_PIXELS } step_kind;

typedef struct step {
    step_kind kind;
    site *site;        /* where it is done; for a copy, the device's side */
    operand *operands; /* a copy has its source, and then its target */
    size_t port;       /* of pixels */

    candidate *by;
    struct step *prepared_before;
    node **nodes;
    graft_call call;
    void *kernel;
    region kernel_memory;
    storage *workspace;
    uint32_t part_count;
    graft_accuracy accuracy;
    const char *kernel_name;
    bool recordable;
    graft_status (*check)(void *kernel, graft_reason *reason);
    struct step *checked_before; /* the latest step with a check that was prepared before it */
    pack_hold *packs;
    size_t packed_bytes;
    bool dropped; /* a concatenation whose inputs are written in place */

    void *recording; /* of this step and the ones after it */
    size_t recorded_steps;
    double milliseconds, error;
    bool not_finite;
    const char *compared_with; /* a plugin's name */
} step;

typedef struct plan {
    region memory;
    step *prepared; /* the latest that holds a kernel */
    list steps;
    list storages;
    list port_operands; /* these are pointed at the caller's buffers in each run */
    bool lean;          /* plugins are asked for their leanest kernels */
    size_t pack_budget; /* bytes of packs on the host that steps may still take */
    bool starved;       /* the heap has refused a plugin's request, so this plan is given up */
    bool complete;
} plan;

typedef struct frame {
    int64_t height, width, channels;
    int channel_axis, row_axis;
} frame;

/* An input or an output, inputs first. */
typedef struct port {
    graft_port public;
    site *site;
    graft_buffer buffer; /* in this run */
    size_t row_pitch;
    frame image; /* of pixels */
    size_t row_bytes;
} port;

typedef struct run_state {
    enum { RUN_IDLE, RUN_ACTIVE, RUN_NEEDS_RECOVERY } stage;
    size_t next_step;
    uint32_t next_part;
    site *pending;    /* the device that may still be working */
    bool downloading; /* its work includes a copy to the host */
    bool careful;     /* wait after every step, to find the one that fails */
    bool verifying;
    atomic_bool cancelled; /* until a run has ended by it */

    graft_status status; /* the first failure, and who is to blame as far as is known */
    graft_reason why;
    step *failed_step;
    site *failed_site;
} run_state;

struct graft_executor {
    graft_graph *graph;
    graft_runtime *runtime;
    region memory;
    graft_executor_options options; /* with one complete binding for each port; never changes */
    port *ports;
    size_t input_count, port_count;
    crew crew;

    list held; /* backends */
    list candidates;
    list deny_rules;
    site host; /* and the devices after it */

    program program;
    plan plan;
    run_state run;
    uint32_t recoveries;
    bool replay_failed;
};

/* ---- options.c ---- */

/* Fills `options` from the host's, and from those of `parent` if that is not NULL. */
bool graft_options_settle(graft_executor *made, const graft_executor_options *given,
                          const graft_executor *parent, fault *raised);

/* ---- order.c ---- */

bool graft_order_build(graft_executor *made, fault *raised);
void graft_order_release(graft_executor *executor);

/* Opens the backend if that has not been tried. Its `status` then tells whether it is usable. */
bool graft_candidate_reach(graft_executor *executor, candidate *entry);

/* The site of a binding's domain. */
site *graft_site_for(graft_executor *executor, const char *domain, fault *raised);

/* Leaves a device out of all later plans; if it is lost, for every executor. */
void graft_site_fail(graft_executor *executor, site *failed, graft_status status,
                     const graft_reason *why);

/* ---- plan.c, place.c, offer.c, forms.c ---- */

/* Whether a refusal with this status is a mishap, and not anybody's choice. */
static inline bool graft_is_failure(graft_status status) {
    return status != GRAFT_UNSUPPORTED && status != GRAFT_DEFERRED;
}

/* Replaces the plan. With `measure_only`, no arena is taken. */
bool graft_plan_make(graft_executor *executor, bool measure_only, fault *raised);
void graft_plan_release(graft_executor *executor);

/* Gives every node a step, from the inputs to the outputs. */
bool graft_place_all(graft_executor *executor, fault *raised);

/* Logs each move to a later backend. A plan that is given up logs none. */
void graft_log_refusals(const graft_executor *executor);

/* Places a `convert` node on a backend that works at one of two sites, or failing that any. */
bool graft_place_convert(graft_executor *executor, node *convert, const site *from, const site *to,
                         fault *raised);

/* Offers nodes to a backend. GRAFT_OK gives a step that has yet to join the plan; a NULL step with
 * any other status is a refusal. */
graft_status graft_offer(graft_executor *executor, candidate *to, node *const *nodes, size_t count,
                         bool insist, step **accepted, graft_reason *reason);

void graft_step_release(step *prepared);

/* Adds a step to the plan, after the conversions and copies that its inputs need. */
bool graft_step_join(graft_executor *executor, step *joining, fault *raised);

bool graft_ports_enter(graft_executor *executor);
bool graft_ports_leave(graft_executor *executor, fault *raised);

/* ---- concat.c, arena.c, replay.c ---- */

void graft_drop_concatenations(graft_executor *executor);

/* Bytes kept clear at both ends of each storage under GRAFT_VERIFY_MEMORY. */
size_t graft_guard_bytes(const graft_executor *executor);

/* Gives each storage its offset, and each site its `arena_bytes`. */
bool graft_arena_lay_out(graft_executor *executor);

/* Takes the arenas and points operands into them. A device that has no room gets a `failure`. */
bool graft_arena_take(graft_executor *executor);
void graft_arena_release(graft_executor *executor);

/* Where a storage lies; for a caller's buffer, in the current run. */
graft_buffer graft_storage_buffer(const graft_executor *executor, storage *part);
void graft_operand_point(const graft_executor *executor, operand *used);

void graft_record_steps(graft_executor *executor);

/* ---- report.c ---- */

/* Counts the arena in `total` whether or not it has been taken. */
graft_memory_info graft_memory_of(const graft_executor *executor);

/* ---- run.c, recover.c, verify.c, pixels.c, buffers.c ---- */

/* Checks the caller's buffers and notes them in the ports. */
bool graft_buffers_take(graft_executor *executor, const graft_input *inputs, size_t input_count,
                        const graft_output *outputs, size_t output_count, graft_error *error);

/* Does a whole step, and waits for it. A failure is left in `run`. */
bool graft_step_finish(graft_executor *executor, step *next);
void graft_run_fail(graft_executor *executor, graft_status status, step *at, site *on,
                    const graft_reason *why);

/* False once the run has failed or been cancelled. */
bool graft_run_goes_on(graft_executor *executor);

/* These put the run's failure into words. */
void graft_failure_describe(const graft_executor *executor, graft_error *error);
void graft_failure_log(const graft_executor *executor, const char *consequence);

/* Runs every step, checking each. A failure is left in `run`. */
void graft_run_verified(graft_executor *executor);

/* False if the tensor is not one image with its channels on this axis, counted from the end. */
bool graft_frame_of(const graft_tensor *tensor, int64_t channel_axis, frame *found);
void graft_convert_pixels(graft_executor *executor, const step *at);

#endif
