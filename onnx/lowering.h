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
extern const lowering_rule onnx_attention_rules[], onnx_data_rules[], onnx_einsum_rules[],
    onnx_elementwise_rules[], onnx_fused_rules[], onnx_indexing_rules[], onnx_layer_rules[],
    onnx_loss_rules[], onnx_norm_rules[], onnx_quantized_rules[], onnx_random_rules[],
    onnx_recurrent_rules[], onnx_reduction_rules[], onnx_sequence_rules[], onnx_signal_rules[],
    onnx_vision_rules[], onnx_window_rules[];

/* All of them, and then NULL. */
extern const lowering_rule *const onnx_rule_tables[];

/* Begins the name of a rule for one of ONNX Runtime's own ops. */
#define MICROSOFT "com.microsoft."

#define FLOATS (GRAFT_BIT(GRAFT_F32) | GRAFT_BIT(GRAFT_F16))
#define PIXELS (FLOATS | GRAFT_BIT(GRAFT_U8))
#define BYTES (GRAFT_BIT(GRAFT_U8) | GRAFT_BIT(GRAFT_I8))
#define INDICES (GRAFT_BIT(GRAFT_I32) | GRAFT_BIT(GRAFT_I64))
#define INTEGERS (BYTES | INDICES)
#define NUMBERS (FLOATS | INTEGERS)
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

/* An input that may not be left out, though an earlier one may. */
onnx_value *source_needed(lowering *l, size_t index);

/* The elements of a value, if they are few and the same in every checkpoint; otherwise NULL. */
const onnx_tensor *source_small(const onnx_value *value);

typedef enum attribute_kind {
    KIND_FLOAT = 1,
    KIND_INT = 2,
    KIND_STRING = 3,
    KIND_TENSOR = 4,
    KIND_GRAPH = 5,
    KIND_FLOATS = 6,
    KIND_INTS = 7,
    KIND_STRINGS = 8
} attribute_kind;

attribute_kind source_kind(const Onnx__Attribute *attribute);

/* NULL if absent. */
const Onnx__Attribute *source_attribute(lowering *l, const char *name, attribute_kind kind);
const Onnx__Attribute *source_required(lowering *l, const char *name, attribute_kind kind);
int64_t source_int(lowering *l, const char *name, int64_t otherwise);
float source_float(lowering *l, const char *name, float otherwise);

/* A required attribute that counts something, and so lies between 1 and 2^31. */
int64_t source_count(lowering *l, const char *name);

/* An attribute that names a type. */
onnx_type source_type(lowering *l, const char *name, onnx_type otherwise);

/* Refuses the node if it has an input from `first` on, up to but without `end`. */
void refuse_inputs(lowering *l, size_t first, size_t end, const char *what);

/* Translates a string attribute. `words` holds pairs of ONNX's word and Graft's, the default first,
 * and then NULL. */
const char *source_word(lowering *l, const char *name, const char *const *words);
#define SAME(word) word, word

/* ---- emit.c: writing Graft nodes ---- */

/* Starts a node with up to two inputs and returns its output, which has the type of the first. */
onnx_value *emit(lowering *l, const char *op, onnx_value *first, onnx_value *second);

/* Starts a node with the ONNX node's first `count` inputs. */
onnx_value *emit_with_inputs(lowering *l, const char *op, size_t count);

/* Starts a node with any number of inputs, and skips those that are NULL. */
onnx_value *emit_with_values(lowering *l, const char *op, onnx_value *const *values, size_t count);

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
void pass_word(lowering *l, const char *name, const char *key, const char *const *words);
void emit_attribute(lowering *l, const char *key, const Onnx__Attribute *attribute);

/* Gives a parameter as an attribute if its value is known, or else as the input in `slot`. */
void emit_parameter(lowering *l, const char *key, size_t slot, onnx_value *value);

/* The same for a parameter that is one number. */
void emit_scalar_parameter(lowering *l, const char *key, size_t slot, onnx_value *value);

/* The same for ONNX's input in that slot, which older opsets gave as the integers `name`. */
void pass_parameter(lowering *l, const char *name, const char *key, size_t slot);

/* Makes the newest node's output the ONNX node's output `index`, and returns that. */
onnx_value *emit_output(lowering *l, size_t index);

/* Makes any value the ONNX node's output `index`. Later nodes must read the value returned. */
onnx_value *emit_result(lowering *l, size_t index, onnx_value *value);

/* Gives the newest node a second or a third output. */
onnx_value *emit_further_output(lowering *l, onnx_type type);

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

/* ---- compose.c: common nodes in one call ----
 *
 * The importer knows no ranks or sizes. What depends on them is computed from `shape` nodes, which
 * the core folds when an executor is made. */

/* Each stands for two arguments: an array and its length. */
#define LIST_OF(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)
#define INTS(...) LIST_OF(const int64_t, __VA_ARGS__)
#define VALUES(...) LIST_OF(onnx_value *, __VA_ARGS__)

/* As an `end`, it means all that follows. */
#define TO_END INT64_MAX

onnx_value *emit_indices(lowering *l, const int64_t *values, size_t count);
onnx_value *emit_integer(lowering *l, int64_t value); /* of rank 0 */

/* Applies a binary function to `x` and a number of its type. */
onnx_value *emit_with_number(lowering *l, const char *op, onnx_value *x, float number);
onnx_value *emit_scaled(lowering *l, onnx_value *x, float factor); /* `x` may be NULL */
onnx_value *emit_plus(lowering *l, onnx_value *a, onnx_value *b);  /* either may be NULL */
onnx_value *emit_test(lowering *l, const char *op, onnx_value *a, onnx_value *b); /* a bool */
onnx_value *emit_where(lowering *l, onnx_value *condition, onnx_value *a, onnx_value *b);

onnx_value *emit_reshape(lowering *l, onnx_value *x, const int64_t *shape, size_t rank);
onnx_value *emit_transpose(lowering *l, onnx_value *x, const int64_t *perm, size_t rank);
onnx_value *emit_unsqueeze(lowering *l, onnx_value *x, int64_t axis);
onnx_value *emit_squeeze(lowering *l, onnx_value *x, int64_t axis);
onnx_value *emit_gather(lowering *l, onnx_value *x, onnx_value *indices, int64_t axis);
onnx_value *emit_reversed(lowering *l, onnx_value *x, int64_t axis);
onnx_value *emit_element(lowering *l, onnx_value *list, int64_t index); /* of rank 0 */

/* These skip parts that are NULL. In the second, the parts are lists of sizes, and 0 means 0. */
onnx_value *emit_concat(lowering *l, int64_t axis, onnx_value *const *parts, size_t count);
onnx_value *emit_reshape_to(lowering *l, onnx_value *x, onnx_value *const *parts, size_t count);

/* A `start` or `end` that is NULL is that of the axis. */
onnx_value *emit_slice(lowering *l, onnx_value *x, int64_t axis, onnx_value *start,
                       onnx_value *end);
onnx_value *emit_slice_at(lowering *l, onnx_value *x, int64_t axis, int64_t start, int64_t end);

/* The first keeps the axes, and takes all if `axes` is NULL. The second drops its axis. */
onnx_value *emit_reduce(lowering *l, const char *function, onnx_value *x, onnx_value *axes);
onnx_value *emit_reduce_axis(lowering *l, const char *function, onnx_value *x, int64_t axis);

onnx_value *emit_sizes(lowering *l, onnx_value *x, int64_t start, int64_t end);
onnx_value *emit_product(lowering *l, onnx_value *sizes); /* of shape [1] */
onnx_value *emit_axes_from(lowering *l, onnx_value *x, int64_t axis);
onnx_value *emit_iota(lowering *l, onnx_value *count); /* 0, 1, ... */

/* A matrix in which each element is its column minus its row. */
onnx_value *emit_diagonals(lowering *l, onnx_value *rows, onnx_value *columns);

/* The row-major strides of a shape; and the coordinates of its elements, a row for each. */
onnx_value *emit_strides(lowering *l, onnx_value *shape);
onnx_value *emit_coordinates(lowering *l, onnx_value *shape);

/* Appends axes of size 1 to `b`, so that it broadcasts to `a` with its first axis at `axis`. */
onnx_value *emit_aligned(lowering *l, onnx_value *a, onnx_value *b, int64_t axis);

/* ---- Parts that several lowerings share ---- */

/* lower_layers.c and lower_norms.c: these read the attributes of the ONNX node. */
onnx_value *emit_conv(lowering *l, onnx_value *x, onnx_value *weights, onnx_value *bias);
onnx_value *emit_gemm(lowering *l, onnx_value *a, onnx_value *b, onnx_value *bias);
onnx_value *emit_pool(lowering *l, const char *function, onnx_value *x);
onnx_value *emit_softmax(lowering *l, onnx_value *x, int64_t opset);
onnx_value *emit_rms_norm(lowering *l, onnx_value *x, onnx_value *scale, int64_t axis,
                          float epsilon);

/* lower_sequence.c: makes output `index` the same sequence as `value`; false if that is none. */
bool lower_pass_sequence(lowering *l, size_t index, const onnx_value *value);

/* lower_sequence.c: `value` where `holds`, and otherwise `failure`, which cannot be bound. In a
 * sequence, that goes for each tensor. */
onnx_value *emit_guarded(lowering *l, onnx_value *value, onnx_value *holds, onnx_value *failure);

/* lower_windows.c: where in its input each element of a max pool's output `y` lies. */
onnx_value *emit_pool_indices(lowering *l, onnx_value *x, onnx_value *y);

/* lower_quantized.c: either of `scale` and `zero_point` may be NULL. */
onnx_value *emit_dequantize(lowering *l, onnx_value *x, onnx_value *scale, onnx_value *zero_point);

/* lower_quantized.c: a float matrix product. `slots` are the ONNX node's inputs for a, its scale
 * and its zero point, for the same of b, and for the bias. */
onnx_value *emit_quantized_product(lowering *l, const size_t *slots);

#endif
