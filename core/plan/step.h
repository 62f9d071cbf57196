/* The steps of a plan, and the memory that they work on. */
#ifndef GRAFT_PLAN_STEP_H
#define GRAFT_PLAN_STEP_H

#include "plan/backends.h"
#include "program/program.h"

enum { DEVICE_ALIGNMENT = 256, DEVICE_PADDING = 16 };
enum { LONGEST_OFFER = 32 }; /* so that a uint32_t is a set of offered nodes */

/* Bytes that one or more replicas lie in. */
typedef struct storage {
    location *location;
    void *arena; /* the location's, once it is taken */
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
typedef struct replica {
    struct replica *next;
    graft_layout layout;
    graft_dtype dtype;
    storage *storage;
} replica;

/* A step's use of a value. */
typedef struct operand {
    graft_tensor tensor; /* first: this is what a plugin holds */
    struct operand *next;
    const value *value;
    constant *constant;
    bool written;
    bool is_internal; /* it passes between the step's nodes, and has no memory */
    storage *storage; /* NULL if a run does not touch it */
    bool needs_dense;

    /* While it is on offer. */
    uint32_t writer; /* as a set of the offered nodes, like `tensor.readers` */
    uint32_t direct_readers;
    size_t uses;
} operand;

/* What a plan has decided for one node. */
typedef struct placement {
    const node *node;
    list refusals;
    const candidate *tested_on; /* the backend that `row` and `as_f16` are for */
    int row;
    bool as_f16;
    struct step *step;
} placement;

/* A kernel, or a copy that the core makes. */
typedef struct step {
    location *location; /* where it is done; for a copy, the device's side */
    operand *operands;  /* a copy has its source, and then its target */

    candidate *by; /* NULL for a copy */
    struct step *prepared_before;
    placement **nodes;
    size_t position; /* in the schedule, at which it runs */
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

/* The caller's memory for a port, in one run. */
typedef struct port_buffer {
    graft_buffer buffer;
    size_t row_pitch; /* of a frame; otherwise 0 */
} port_buffer;

#endif
