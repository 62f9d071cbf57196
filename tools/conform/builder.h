/* What the generators of cases share: recorded choices, the limits of a row, and the graph so far.
 *
 * Every choice that shapes a case has a name and is recorded in its recipe. Building again from an
 * edited recipe gives a neighbouring case, which is how failures shrink and how the hard cases are
 * spelled. */
#ifndef GRAFT_CONFORM_BUILDER_H
#define GRAFT_CONFORM_BUILDER_H

#include "stub.h"

enum { MAX_CHOICES = 384, SUBJECT_SCOPE = 0 };

#define FLOATS (GRAFT_BIT(GRAFT_F32) | GRAFT_BIT(GRAFT_F16))
#define BYTE_TYPES (GRAFT_BIT(GRAFT_U8) | GRAFT_BIT(GRAFT_I8))
#define INTEGERS (BYTE_TYPES | GRAFT_BIT(GRAFT_I32) | GRAFT_BIT(GRAFT_I64))
#define NUMBERS (FLOATS | INTEGERS)
#define ALL_TYPES (NUMBERS | GRAFT_BIT(GRAFT_BOOL))
#define UNIT_FILL ((fill){FILL_SMOOTH, -1, 1})
#define POSITIVE_FILL ((fill){FILL_SMOOTH, 0.5, 2})
#define ALWAYS INT64_MIN /* as the `usual` of node_attr_list: write the list in any case */

typedef enum size_class { SIZE_EDGE, SIZE_SMALL, SIZE_MEDIUM, SIZE_LARGE } size_class;

typedef struct choice {
    const char *name;
    int scope; /* which node of the case it belongs to */
    int index; /* the axis or operand, where there are several */
    int64_t value, simplest;
} choice;

typedef struct recipe {
    const plugin_row *row; /* the limits of the node under test */
    uint64_t seed;
    uint32_t ordinal; /* its place among the row's cases: they take functions and types in turn */
    size_class size;
    bool frozen; /* a choice that is not recorded takes its simplest value, not a random one */
    int choice_count;
    choice choices[MAX_CHOICES];
} recipe;

typedef struct builder {
    const plugin_table *table;
    const stub_backend *stub;
    double max_flops;

    recipe *recipe;
    graph_spec graph;
    uint64_t random;
    const plugin_row *row; /* the limits of the node being made */
    int scope;
    node_summary subject;
    double flops;
    char
        unknown_value[2 * NAME_BYTES]; /* one that a row lists and its op lacks, as "mode=lenear" */
} builder;

/* Adds a node of one op to `x`, or makes the node under test and its inputs if `x` is NO_VALUE.
 * Returns its output, or NO_VALUE if the draw was not valid or the table does not admit it. */
typedef int generator(builder *b, int x);

/* ---- Dice, which only propose: nothing is recorded ---- */

int64_t roll(builder *b, int64_t low, int64_t high);
bool odds(builder *b, int percent);

/* Spread evenly over magnitudes, and drawn towards multiples of a vector's length. */
int64_t roll_size(builder *b, int64_t low, int64_t high);

/* About how many elements a tensor of this case should have at most. */
int64_t element_budget(const builder *b);

/* ---- Choices ---- */

void recipe_set(recipe *plan, const char *name, int index, int64_t simplest, int64_t value);

/* The recorded value, or else `proposal`, which is then recorded. */
int64_t decide(builder *b, const char *name, int index, int64_t simplest, int64_t proposal);
int64_t pick(builder *b, const char *name, int index, int64_t low, int64_t high);
bool flag(builder *b, const char *name, int index, int percent);

/* The value nearest to `wanted` that the row admits for a property. */
int64_t within_row(const builder *b, const char *name, int64_t wanted);

/* As `decide`, within the row's term. Without one, an attribute stays `usual`. */
int64_t choose_attribute(builder *b, const char *name, int index, int64_t usual, int64_t proposal);

/* These also write the attribute into the node, unless it is at its default. */
bool add_switch(builder *b, node_spec *node, const char *name, bool usual);
void add_number(builder *b, node_spec *node, const char *name, double proposal);
void add_integer(builder *b, node_spec *node, const char *name, int64_t simplest, int64_t proposal);
int add_axis(builder *b, node_spec *node, int rank, int likely);

/* `words` ends in NULL, and its first is the default. Returns the chosen index. */
int add_word(builder *b, node_spec *node, const char *name, const char *const *words);

typedef struct function_spec {
    const char *name;
    uint32_t dtypes;
    fill fill;    /* of the first input, for floats */
    bool in_runs; /* smooth enough to follow or lead another node */
} function_spec;

/* Adds `function`, for `x` or for a new input. NULL if the row admits none of them. */
const function_spec *add_function(builder *b, node_spec *node, int x,
                                  const function_spec *functions, size_t count);

/* One of the row's types that is among `dtypes`. `period` cases in a row get the same. */
graft_dtype choose_dtype(builder *b, uint32_t dtypes, size_t period);
int choose_rank(builder *b, int low, int high);
extent choose_shape(builder *b, int rank);

/* ---- The graph ---- */

static inline bool is_subject(const builder *b) {
    return b->scope == SUBJECT_SCOPE;
}

static inline extent shape_of(const builder *b, int value) {
    return b->graph.values[value].shape;
}

static inline graft_dtype dtype_of(const builder *b, int value) {
    return b->graph.values[value].dtype;
}

int add_constant(builder *b, graft_dtype dtype, extent shape, fill numbers);

/* A graph input, which the helper may pass on in another layout. */
int add_input(builder *b, graft_dtype dtype, extent shape, fill numbers);

/* Usually a constant, at times an input. */
int add_parameter(builder *b, graft_dtype dtype, extent shape, fill numbers);

/* A parameter of either index type, with values in `low`..`high`. */
int add_indices(builder *b, extent shape, int64_t low, int64_t high);

/* `x` if there is one, or else an input of any shape with one of these types and ranks. */
int first_input(builder *b, int x, uint32_t dtypes, int low_rank, int high_rank, fill numbers);

/* Adds a node whose output the caller knows, or the helper's copy of `x`. */
int add_unchecked(builder *b, const node_spec *node, graft_dtype dtype, extent shape);
int add_copy(builder *b, int x, graft_layout from, graft_layout to);

/* Adds a node if the stub admits it, and returns as a generator does. */
int add_node(builder *b, const node_spec *node);

#endif
