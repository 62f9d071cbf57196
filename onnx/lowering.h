/* What the lowering of one ONNX node works with. After a refusal or a failure every call stays safe
 * and the result is dropped, so a lowering reads straight through and checks nothing. */
#ifndef GRAFT_ONNX_LOWERING_H
#define GRAFT_ONNX_LOWERING_H

#include "graph.h"

#include <string.h>

typedef struct lowering lowering;

/* How one ONNX op is lowered. */
typedef struct lowering_rule {
    const char *onnx;
    void (*lower)(lowering *l); /* output 0 is that of its last node, unless it defines another */
    const char *op;             /* the Graft op or function, where `lower` serves several */
    uint32_t types;             /* GRAFT_BITs of the Graft types that the first input may have */
    size_t min_inputs;          /* these are never left out */
    size_t max_inputs;
} lowering_rule;

/* Each ends in a rule of zeros. */
extern const lowering_rule onnx_elementwise_rules[], onnx_layer_rules[], onnx_data_rules[];

#define FLOATS (GRAFT_BIT(GRAFT_F32) | GRAFT_BIT(GRAFT_F16))
#define PIXELS (FLOATS | GRAFT_BIT(GRAFT_U8))
#define NUMBERS (PIXELS | GRAFT_BIT(GRAFT_I8) | GRAFT_BIT(GRAFT_I32) | GRAFT_BIT(GRAFT_I64))
#define BOOLS GRAFT_BIT(GRAFT_BOOL)
#define ANY_TYPE (NUMBERS | BOOLS)

struct lowering {
    onnx_graph *graph;
    const Onnx__Node *proto;
    const lowering_rule *rule;
    const char *name;
    int64_t opset;
    bool *attribute_read; /* one that stays unread is refused */
    onnx_value **inputs;  /* in place of the ONNX node's, unless NULL */
    bool refused;
    size_t defined;       /* outputs */
    onnx_node *node;      /* the newest, which takes inputs and attributes */
    onnx_node *principal; /* the one that keeps the ONNX node's name; by default the last */
    onnx_value spare;     /* stands in for a value that could not be had */
};

/* What a node is called: by its name, or else by its first output. */
const char *lower_name_of(const Onnx__Node *proto);

/* ---- widen.c: f16 nodes that compute in f32 ---- */

bool lower_needs_widening(const lowering *l);
void lower_widened(lowering *l);

/* ---- source.c: reading the ONNX node ---- */

/* Lists the node as unsupported, for the first reason given. */
GRAFT_PRINTF(2, 3) void lower_refuse(lowering *l, const char *format, ...);

/* Fails the import: the node is not valid ONNX. */
GRAFT_PRINTF(2, 3) void lower_invalid(lowering *l, const char *format, ...);

/* NULL if left out. */
onnx_value *source_input(const lowering *l, size_t index);
onnx_value *source_output(const lowering *l, size_t index);
bool source_output_wanted(const lowering *l, size_t index);

/* The elements of a value, if they are few and the same in every checkpoint; otherwise NULL. */
const onnx_tensor *source_small(const onnx_value *value);

typedef enum attribute_kind {
    KIND_FLOAT = 1,
    KIND_INT = 2,
    KIND_STRING = 3,
    KIND_TENSOR = 4,
    KIND_GRAPH = 5,
    KIND_FLOATS = 6,
    KIND_INTS = 7
} attribute_kind;

attribute_kind source_kind(const Onnx__Attribute *attribute);

/* NULL if absent. */
const Onnx__Attribute *source_attribute(lowering *l, const char *name, attribute_kind kind);
const Onnx__Attribute *source_required(lowering *l, const char *name, attribute_kind kind);
int64_t source_int(lowering *l, const char *name, int64_t otherwise);
float source_float(lowering *l, const char *name, float otherwise);

/* Translates a string attribute. `words` holds pairs of ONNX's word and Graft's, the default first,
 * and then NULL. */
const char *source_word(lowering *l, const char *name, const char *const *words);

/* ---- emit.c: writing Graft nodes ---- */

/* Starts a node with up to two inputs and returns its output, which has the type of the first. */
onnx_value *emit(lowering *l, const char *op, onnx_value *first, onnx_value *second);

/* Starts a node with the ONNX node's first `count` inputs. */
onnx_value *emit_with_inputs(lowering *l, const char *op, size_t count);

/* These add to the newest node. */
void emit_input(lowering *l, size_t slot, onnx_value *value);
void emit_int(lowering *l, const char *key, int64_t value);
void emit_ints(lowering *l, const char *key, const int64_t *values, size_t count);
void emit_float(lowering *l, const char *key, float value);
void emit_floats(lowering *l, const char *key, const float *values, size_t count);
void emit_word(lowering *l, const char *key, const char *word);
void emit_flag(lowering *l, const char *key, bool value);

/* These pass an ONNX attribute on as `key`, if the node has it. */
void pass_attribute(lowering *l, const char *name, attribute_kind kind, const char *key);
void pass_flag(lowering *l, const char *name, const char *key);
void emit_attribute(lowering *l, const char *key, const Onnx__Attribute *attribute);

/* Gives a parameter as an attribute if its value is known, or else as the input in `slot`. */
void emit_parameter(lowering *l, const char *key, size_t slot, onnx_value *value);

/* The same for ONNX's input in that slot, which older opsets gave as the integers `name`. */
void pass_parameter(lowering *l, const char *name, const char *key, size_t slot);

/* Makes the newest node's output the ONNX node's output `index`, and returns that. */
onnx_value *emit_output(lowering *l, size_t index);

/* Gives the newest node one output for each that the ONNX node has, of unknown type. */
void emit_all_outputs(lowering *l);

/* Names the nodes after `previous` (NULL: all) and their new values. */
void emit_names(lowering *l, onnx_node *previous);

/* New constants; `tensor` may be NULL after a failure. */
onnx_value *emit_constant(lowering *l, const onnx_tensor *tensor);
onnx_value *emit_index(lowering *l, int64_t value); /* of shape [1] */
onnx_value *emit_number_like(lowering *l, float value, onnx_value *like);

/* These add no node where the type is right already. */
onnx_value *emit_cast(lowering *l, onnx_value *value, onnx_type type);
onnx_value *emit_cast_like(lowering *l, onnx_value *value, onnx_value *like);

onnx_value *emit_shape(lowering *l, onnx_value *value);
onnx_value *emit_size(lowering *l, onnx_value *value, int64_t axis); /* of shape [1] */

#endif
