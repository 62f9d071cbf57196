/* The Graft graph that an import builds, and the stages that build and write it. */
#ifndef GRAFT_ONNX_GRAPH_H
#define GRAFT_ONNX_GRAPH_H

#include "names.h"
#include "tensor.h"

#include <graft/onnx.h>

#define ONNX_GIVE_SHAPE "give the shapes of the inputs at import, as in --shape NAME=1,3,64,64"

typedef struct onnx_value {
    const char *name;
    onnx_type type;
    const onnx_tensor *known;   /* its elements, where the file states them */
    const Onnx__Node *producer; /* NULL unless an ONNX node gives it */
    bool constant;              /* no Graft node gives it: `known` goes in the file */
    bool wanted;                /* as an output, or by an ONNX node that an output needs */
    bool needs_range;           /* it reaches a sum or a root; see widen.c */
    bool used;                  /* by a Graft node, or as an output */
    bool listed;                /* among the outputs */
    int64_t *freed; /* an input's size on each axis that the options freed, and 0 on others */
    size_t live;    /* equals the graph's `live` if the outputs last marked need it */
    struct onnx_value *converted[2]; /* a constant as ONNX_I64 and as ONNX_F32, once asked for */
    struct onnx_value *wide;         /* the f32 value from which this one was rounded */
    const struct onnx_sequence *sequence; /* if it is a list of tensors; see lower_sequence.c */
    struct onnx_value *next_constant;
} onnx_value;

typedef struct onnx_node {
    const char *name;
    const char *op;
    onnx_value **inputs; /* NULL where one is left out */
    size_t input_count;
    onnx_value **outputs;
    size_t output_count;
    size_t attributes_start; /* its members, in the graph's `attributes` */
    size_t attributes_end;
    struct onnx_node *next;
    struct onnx_node *previous; /* set when the graph is marked */
} onnx_node;

/* What Graft lacks for this model. */
typedef struct onnx_refusals {
    onnx_names by_cause;
    struct onnx_cause *first;
    struct onnx_cause *last;
    size_t count; /* with repeats */
} onnx_refusals;

/* Starts as zeros, but for its runtime, its options, and the host of its job and its texts. */
typedef struct onnx_graph {
    onnx_job job;
    graft_runtime *runtime;
    const graft_onnx_options *options;
    onnx_file file;
    const Onnx__Model *model;
    int64_t opset; /* of the model, or of the function that is being inlined */

    onnx_names values;
    onnx_names node_names;
    onnx_names functions;
    onnx_names shared;   /* the constants of subgraphs and functions, by their tensor's address */
    size_t renamed;      /* numbers the names that would clash */
    size_t depth;        /* of the scope that is being lowered */
    size_t work;         /* spent on inlining and unrolling; see onnx_spend */
    bool shares_symbols; /* in ONNX, such axes may still differ */
    bool has_doubles;
    bool frees_axes;

    size_t node_count;
    onnx_node *first_node; /* producers come first */
    onnx_node *last_node;
    onnx_value *first_constant; /* the used ones, in the order of their first use */
    onnx_value *last_constant;
    onnx_value **outputs;
    size_t output_count;
    size_t live;
    onnx_text inputs; /* these two hold JSON */
    onnx_text attributes;
    onnx_refusals refusals;
} onnx_graph;

/* ---- graph.c ---- */

/* Builds the graph from `graph->model`. */
bool onnx_build_graph(onnx_graph *graph);

/* Sets `graph->opset` from a model's or a function's list, if that names ONNX's own domain. */
void onnx_read_opset(onnx_graph *graph, Onnx__OperatorSet *const *sets, size_t count);

/* A few bytes of a file can ask for any amount of inlining. This counts roughly the bytes that it
 * touches, and fails the job past a limit. */
bool onnx_spend(onnx_graph *graph, size_t bytes);

/* "PREFIX/NAME", with each part cut to a sane length; or `name`, if `prefix` is NULL. */
const char *onnx_join(onnx_graph *graph, const char *prefix, const char *name);

/* A new value of that name, with a number if it is taken; NULL after a failure. */
onnx_value *onnx_add_value(onnx_graph *graph, const char *name);

/* Where `text` lies in the JSON of a node's attributes, or NULL. */
const char *onnx_find_in_attributes(const onnx_graph *graph, const onnx_node *node,
                                    const char *text);

/* Makes `value` a constant, and returns its elements; or NULL, if Graft could never use them. */
onnx_tensor *onnx_define_constant(onnx_graph *graph, onnx_value *value, const Onnx__Tensor *proto);

/* Notes that the graph needs `value`, and returns why it cannot have it, or NULL. */
const char *onnx_use_value(onnx_graph *graph, onnx_value *value);

/* ---- The other stages ---- */

/* refusals.c: notes something that Graft lacks, after which the import goes on, to find the rest.
 * `node` and `op` are NULL unless it is a node. The strings must last. */
void onnx_refuse(onnx_graph *graph, const char *node, const char *op, const char *cause);

/* refusals.c: fails the job with one message, if anything was refused. */
void onnx_report_refusals(onnx_graph *graph);

/* inputs.c: writes `graph->inputs`. An input that no output needs is left out if Graft cannot take
 * it, or if the options name the outputs. */
void onnx_declare_inputs(onnx_graph *graph);

/* free_axes.c: lets the finished graph follow the axes that the options free, or refuses it. */
void onnx_free_axes(onnx_graph *graph);

/* shrink.c: stores the finished graph's large weights in the options' `weight_type`. */
void onnx_shrink_weights(onnx_graph *graph);

/* widen.c: sets `needs_range` on a node's inputs. Its readers must have been marked. */
void onnx_mark_range(onnx_graph *graph, const Onnx__Node *proto);

/* lower.c: adds the Graft nodes for one ONNX node, whose producers have been lowered. */
void onnx_lower_node(onnx_graph *graph, const Onnx__Node *proto);

/* write.c: sets `live` on the values that `outputs` need. */
void onnx_mark_live(onnx_graph *graph, onnx_value *const *outputs, size_t count);
bool onnx_is_live(const onnx_graph *graph, const onnx_node *node);

/* write.c: fills in the JSON and the weights of what `outputs` need. The caller releases both, even
 * on failure. */
bool onnx_write_graph(onnx_graph *graph, onnx_value *const *outputs, size_t count,
                      graft_onnx_files *result);

#endif
