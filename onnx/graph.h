/* The Graft graph that an import builds, and the stages that build and write it. */
#ifndef GRAFT_ONNX_GRAPH_H
#define GRAFT_ONNX_GRAPH_H

#include "names.h"
#include "tensor.h"

#include <graft/onnx.h>

typedef struct onnx_value {
    const char *name;
    onnx_type type;
    const onnx_tensor *known; /* its elements, where the file states them */
    size_t producer;          /* one more than the index of the ONNX node that gives it, or 0 */
    bool constant;            /* no Graft node gives it: `known` goes in the file */
    bool wanted;              /* as an output, or by an ONNX node that an output needs */
    bool ambiguous;           /* defined twice */
    bool needs_range;         /* it reaches a sum or a root; see widen.c */
    bool used;                /* by a Graft node, or as an output */
    bool listed;              /* among the outputs */
    struct onnx_value *converted[2]; /* a constant as ONNX_I64 and as ONNX_F32, once asked for */
    struct onnx_value *wide;         /* the f32 value from which this f16 one was rounded */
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
} onnx_node;

/* Starts as zeros, but for the host of its job and its texts. */
typedef struct onnx_graph {
    onnx_job job;
    onnx_file file;
    const Onnx__Model *model;
    int64_t opset;

    onnx_names values;
    onnx_names node_names;
    onnx_names functions;
    size_t renamed;      /* numbers the names that would clash */
    bool shares_symbols; /* in ONNX, such axes may still differ */

    size_t node_count;
    onnx_node *first_node;
    onnx_node *last_node;
    onnx_value *first_constant; /* the used ones, in the order of their first use */
    onnx_value *last_constant;
    onnx_text inputs; /* these three hold JSON */
    onnx_text outputs;
    onnx_text attributes;
    onnx_text refusals; /* a line for each thing that Graft lacks, up to a limit */
    size_t refusal_count;
} onnx_graph;

/* graph.c: builds the graph from `graph->model`. */
bool onnx_build_graph(onnx_graph *graph);

/* Adds a line to the refusals, after which the import goes on, to find the others. False if the
 * list is full. */
GRAFT_PRINTF(2, 3) bool onnx_list_refusal(onnx_graph *graph, const char *format, ...);

/* Makes `value` a constant, and returns its elements; or NULL, if Graft could never use them. */
onnx_tensor *onnx_define_constant(onnx_graph *graph, onnx_value *value, const Onnx__Tensor *proto);

/* Notes that the graph needs `value`, and returns why it cannot have it, or NULL. */
const char *onnx_use_value(onnx_graph *graph, onnx_value *value);

/* inputs.c: adds an input's entry to `graph->inputs`. `symbols` holds those of earlier inputs.
 * An input that Graft cannot take is left out if no output needs it. */
void onnx_declare_input(onnx_graph *graph, const Onnx__ValueInfo *info, onnx_value *value,
                        onnx_names *symbols);

/* widen.c: sets `needs_range` on a node's inputs. Its readers must have been marked. */
void onnx_mark_range(onnx_graph *graph, const Onnx__Node *proto);

/* lower.c: adds the Graft nodes for one ONNX node, whose producers have been lowered. */
void onnx_lower_node(onnx_graph *graph, const Onnx__Node *proto);

/* write.c: fills in the JSON and the weights, which the caller releases even on failure. */
bool onnx_write_graph(onnx_graph *graph, const char *weights_name, graft_onnx_files *result);

#endif
