/* Cutting a node's work into parts, so that a frame need not wait for all of it, and sharing a part
 * among the workers, which shortens the folding of weights at load. */
#include "ref.h"

enum { PART_NANOSECONDS = 100000 };
enum { PIECE_ELEMENTS = 1 << 16 }; /* fewer are done sooner than a worker wakes */

static bool is_op(const graft_node *node, const char *op) {
    return strcmp(node->op, op) == 0;
}

/* Roughly, for each element of the output, beyond what any op takes. */
static double nanoseconds_of(const graft_node *node, double outputs) {
    const graft_tensor *x = graft_node_input(node, 0), *second = graft_node_input(node, 1);
    double taps = 1;
    if (is_op(node, "conv"))
        return (double)graft_element_count(second) / (double)node->outputs[0]->shape[1];
    if (is_op(node, "matmul"))
        return (double)x->shape[x->rank - 1 - graft_attr_int(node, "transpose_a")];
    if (is_op(node, "recurrent"))
        return 3 * (double)second->shape[1] / (double)node->inputs[2]->shape[2] *
               (double)(second->shape[2] + node->inputs[2]->shape[2]);
    if (is_op(node, "non_max_suppression"))
        return 5 * (double)second->shape[2];
    if (is_op(node, "dft"))
        return 3 * (double)graft_attr_int(node, "length");
    if (is_op(node, "resize") || is_op(node, "grid_sample") || is_op(node, "roi_align"))
        return 150;
    for (int axis = 0; is_op(node, "pool") && axis < x->rank - 2; axis++)
        taps *= (double)graft_attr_ints(node, "kernel")[axis];
    bool reads_all = x && !is_op(node, "gather") && !is_op(node, "slice");
    return 4 * fmax(taps, reads_all ? (double)graft_element_count(x) / outputs : 0);
}

uint32_t graft_ref_part_count(const graft_node *node) {
    double outputs = (double)graft_element_count(node->outputs[0]);
    double whole = outputs ? outputs * (15 + nanoseconds_of(node, outputs)) : 0;
    return (uint32_t)fmin(1 + whole / PART_NANOSECONDS, REF_WHOLE);
}

typedef struct shared_walk {
    const ref_walk *whole;
    ref_range part;
    int64_t piece_count;
    ref_part_fn *function;
    const void *argument;
} shared_walk;

static void walk_piece(void *argument, size_t piece, uint32_t worker) {
    (void)worker;
    const shared_walk *job = argument;
    int64_t first = job->part.begin + (int64_t)piece * job->piece_count;
    ref_walk own = *job->whole;
    ref_walk_seek(&own, first);
    own.count = ref_clamp(job->part.end - first, 0, job->piece_count);
    job->function(&own, first, job->argument);
}

void graft_ref_share(const graft_call *call, const ref_walk *walk, int64_t elements_each,
                     ref_part_fn *function, const void *argument) {
    shared_walk job = {walk, ref_part(call, walk->count), PIECE_ELEMENTS / (elements_each + 1) + 1,
                       function, argument};
    int64_t count = job.part.end - job.part.begin;
    if (count > job.piece_count)
        call->workers->parallel_for(call->workers, (size_t)((count - 1) / job.piece_count + 1),
                                    walk_piece, &job);
    else
        walk_piece(&job, 0, 0);
}
