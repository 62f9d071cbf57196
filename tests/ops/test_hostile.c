/* Random nodes with extreme attributes and shapes. Each is refused with a reason, or else is sound
 * enough for cpu_ref to run on buffers of exactly its size. The sanitizers watch both. */
#include "ops.h"
#include "support/support.h"

#include <limits.h>
#include <math.h>

enum {
    NODES_PER_OP = 20000,
    LEAST_ACCEPTED = 20,
    MAX_INPUTS = 8,
    MAX_OUTPUTS = 3,
    MAX_LIST = 2 * GRAFT_MAX_RANK + 2,
    MAX_WORD = 32,
    MAX_RUN_ELEMENTS = 2048
};

/* One node and all that it points to. */
typedef struct trial {
    uint64_t *state;
    graft_node node;
    graft_tensor tensors[MAX_INPUTS + MAX_OUTPUTS]; /* the outputs are last */
    graft_tensor *pointers[MAX_INPUTS + MAX_OUTPUTS];
    int64_t scalars[MAX_INPUTS];
    graft_attr attrs[OP_MAX_ATTRS];
    int64_t ints[OP_MAX_ATTRS][MAX_LIST];
    double floats[OP_MAX_ATTRS][MAX_LIST];
    char words[OP_MAX_ATTRS][MAX_WORD];
} trial;

static bool one_in(trial *t, int count) {
    return test_random_int(t->state, 1, count) == 1;
}

#define PICK(t, array) (array)[test_random_int((t)->state, 0, TEST_COUNT(array) - 1)]

static int64_t some_int(trial *t) {
    static const int64_t extremes[] = {INT64_MIN,
                                       INT64_MIN + 1,
                                       -(INT64_C(1) << 56),
                                       INT32_MIN,
                                       -2,
                                       -1,
                                       -1,
                                       INT32_MAX,
                                       INT32_MAX / 2,
                                       INT64_C(1) << 32,
                                       INT64_C(1) << 56,
                                       INT64_MAX - 1,
                                       INT64_MAX};
    return one_in(t, 5) ? PICK(t, extremes) : test_random_int(t->state, one_in(t, 3) ? 0 : 1, 3);
}

static double some_float(trial *t) {
    static const double extremes[] = {NAN, INFINITY, -INFINITY, 1e308, -1e308, 5e-324, 1e18, 0, -1};
    return one_in(t, 6) ? PICK(t, extremes) : (double)test_random_int(t->state, 1, 20) / 8;
}

static int64_t some_size(trial *t) {
    static const int64_t extremes[] = {0, 0, 0, INT32_MAX, INT64_C(1) << 56, INT64_MAX};
    return one_in(t, 16) ? PICK(t, extremes) : test_random_int(t->state, 1, 4);
}

/* Later inputs take after the first, or hardly any node would be valid. */
static void make_input(trial *t, size_t index) {
    graft_tensor *input = t->pointers[index] = &t->tensors[index];
    *input = t->tensors[0];
    if (index == 0 || one_in(t, 6))
        input->dtype =
            one_in(t, 2) ? GRAFT_F32 : (graft_dtype)test_random_int(t->state, 1, GRAFT_LAST_DTYPE);
    if (index == 0 || one_in(t, 6)) {
        input->rank = (int32_t)test_random_int(t->state, 0, one_in(t, 8) ? GRAFT_MAX_RANK : 4);
        for (int axis = 0; axis < GRAFT_MAX_RANK; axis++)
            input->shape[axis] = some_size(t);
    } else if (one_in(t, 2)) {
        input->rank = 1;
        input->shape[0] = input->shape[1];
    }
    t->scalars[index] = some_int(t);
    input->constant = one_in(t, 20) ? NULL : &t->scalars[index];
}

/* Inputs that chance would hardly ever bring to agree. Each is a letter for each size, after a `#`
 * if it holds indices. A digit is that size, and capitals are multiples of `d`. */
static const char *const agreeing[][1 + MAX_INPUTS] = {
    {"recurrent", "abc", "1Gc", "1Gd", "1B", "#b", "1bd", "1bd", "1P"},
    {"grid_sample", "abcd", "aef2"},
    {"roi_align", "abcd", "e4", "#e"},
    {"non_max_suppression", "ab4", "acb"},
    {"gather_elements", "abc", "#dbc"},
    {"scatter", "abc", "#dbc", "dbc"},
    {"quantize", "abc", "b"}};

static void make_agree(trial *t, const char *const *patterns, size_t inputs) {
    int64_t sizes[CHAR_MAX] = {['1'] = 1, ['2'] = 2, ['4'] = 4};
    for (int letter = 'a'; letter <= 'f'; letter++)
        sizes[letter] = some_size(t);
    int64_t hidden = sizes['d'] < INT32_MAX ? sizes['d'] : INT32_MAX;
    sizes['G'] = hidden * test_random_int(t->state, 1, 4);
    sizes['B'] = 2 * sizes['G'];
    sizes['P'] = 3 * hidden;
    for (size_t i = 0; i < inputs && patterns[i]; i++) {
        bool indices = patterns[i][0] == '#';
        graft_tensor *input = &t->tensors[i];
        input->dtype = indices ? GRAFT_I64 : t->tensors[0].dtype;
        input->rank = 0;
        for (const char *letter = patterns[i] + indices; *letter; letter++)
            input->shape[input->rank++] = sizes[(int)*letter];
    }
}

static void pick_word(trial *t, const char *choices, bool first, char *word) {
    for (int seen = 1; *choices; seen++) {
        size_t length = strcspn(choices, "|");
        if (first ? seen == 1 : one_in(t, seen))
            (void)snprintf(word, MAX_WORD, "%.*s", (int)length, choices);
        choices += length + (choices[length] == '|');
    }
}

static void make_attr(trial *t, const graft_attr_spec *spec, size_t index) {
    int64_t rank = t->tensors[0].rank;
    int64_t lengths[] = {1, 1, rank, rank, 2 * rank, test_random_int(t->state, 0, MAX_LIST)};
    bool given = spec->required || one_in(t, 3);
    size_t count = 1;
    if (spec->type == GRAFT_ATTR_INTS || spec->type == GRAFT_ATTR_FLOATS)
        count = given ? (size_t)PICK(t, lengths) : 0;
    for (size_t i = 0; i < count; i++) {
        int64_t number = spec->type == GRAFT_ATTR_BOOL ? one_in(t, 2) : some_int(t);
        t->ints[index][i] = given ? number : (int64_t)fmax(spec->default_number, -1e18);
        t->floats[index][i] = given ? some_float(t) : spec->default_number;
    }
    if (spec->choices)
        pick_word(t, spec->choices, !given, t->words[index]);
    t->attrs[index] = (graft_attr){spec->name,     spec->type,       !given,         count,
                                   t->ints[index], t->floats[index], t->words[index]};
}

static void make_node(trial *t, const op_def *op) {
    size_t most = op->max_inputs < MAX_INPUTS ? op->max_inputs : MAX_INPUTS;
    size_t inputs = (size_t)test_random_int(t->state, (int64_t)op->min_inputs, (int64_t)most);
    for (size_t i = 0; i < inputs; i++)
        make_input(t, i);
    for (int i = 0; i < TEST_COUNT(agreeing); i++)
        if (strcmp(agreeing[i][0], op->name) == 0 && !one_in(t, 4))
            make_agree(t, agreeing[i] + 1, inputs);
    for (size_t i = 0; i < op->attr_count; i++)
        make_attr(t, &op->attrs[i], i);
    for (size_t i = MAX_INPUTS; i < MAX_INPUTS + MAX_OUTPUTS; i++)
        t->pointers[i] = &t->tensors[i];
    t->node = (graft_node){sizeof(graft_node),    "y",      op->name,
                           t->pointers,           inputs,   t->pointers + MAX_INPUTS,
                           1 + op->extra_outputs, t->attrs, .attr_count = op->attr_count};
}

static bool is_small(const graft_tensor *tensor) {
    double extent = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        extent *= fmax((double)tensor->shape[axis], 1);
    return extent <= MAX_RUN_ELEMENTS;
}

static void in_turn(const graft_workers *workers, size_t pieces, graft_piece_fn *function,
                    void *argument) {
    (void)workers;
    for (size_t piece = 0; piece < pieces; piece++)
        function(argument, piece, 0);
}

static void run_on_reference(trial *t) {
    static const graft_workers workers = {sizeof workers, 1, in_turn};
    const graft_plugin *plugin = graft_cpu_ref_entry(GRAFT_ABI_VERSION);
    const graft_node *node = &t->node;
    graft_reason reason;
    graft_step step = {.size = sizeof step, .workers = &workers, .nodes = &node, .node_count = 1};
    if (plugin->prepare(NULL, &step, &reason) != GRAFT_OK)
        ck_abort_msg("cpu_ref refuses a valid %s: %s", node->op, reason.text);

    test_tensors held = {0};
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        graft_tensor *tensor =
            i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        held.at[held.count++] = test_tensor_create(tensor->dtype, tensor->rank, tensor->shape);
        tensor->data = held.at[i].data;
        test_fill_random(&held.at[i], t->state);
        /* Indices are then mostly in range, and positions at times far out. */
        for (size_t j = 0; j < held.at[i].count; j++)
            if (tensor->dtype == GRAFT_I64 && i && !one_in(t, 50))
                test_set(&held.at[i], j, one_in(t, 4));
            else if (tensor->dtype == GRAFT_F32 && one_in(t, 50))
                test_set(&held.at[i], j, some_float(t));
    }
    graft_call call = {.size = sizeof call, .nodes = &node, .node_count = 1, .workers = &workers};
    call.end_part = step.part_count ? step.part_count : 1;
    call.workspace.handle = step.workspace_bytes ? malloc(step.workspace_bytes) : NULL;
    graft_status status = plugin->run(step.kernel, &call, &reason);
    if (status != GRAFT_OK && status != GRAFT_INVALID)
        ck_abort_msg("cpu_ref fails on a valid %s: %s", node->op, reason.text);
    free(call.workspace.handle);
    test_tensors_free(&held);
}

/* Returns whether the node was accepted. */
static bool try_node(const op_def *op, uint64_t *state) {
    trial t = {.state = state};
    op_resolved resolved = {0};
    graft_reason reason = {"", ""};
    make_node(&t, op);
    graft_status status = op->resolve(&t.node, &resolved, &reason);
    if (status != GRAFT_OK) {
        if (status != GRAFT_INVALID || !reason.text[0])
            ck_abort_msg("%s is refused without a reason", op->name);
        return false;
    }
    bool runs = op->kind == OP_KERNEL;
    bool writes = false;
    for (size_t i = 0; i < t.node.output_count; i++) {
        const graft_tensor *output = t.node.outputs[i];
        for (int axis = 0; axis < output->rank; axis++)
            if (output->shape[axis] < 0)
                ck_abort_msg("%s gives a negative size", op->name);
        runs = runs && is_small(output);
        writes = writes || (runs && graft_element_count(output) > 0);
    }
    for (size_t i = 0; i < t.node.input_count; i++)
        runs = runs && is_small(t.node.inputs[i]);
    t.node.attrs = resolved.attrs;
    t.node.attr_count = resolved.attr_count;
    if (runs && writes)
        run_on_reference(&t);
    return true;
}

START_TEST(no_node_does_harm) {
    const op_def *op = graft_op_at((size_t)_i);
    uint64_t state = (uint64_t)_i;
    int accepted = 0;
    for (int i = 0; i < NODES_PER_OP; i++)
        accepted += try_node(op, &state);
    ck_assert_msg(accepted >= LEAST_ACCEPTED, "only %d of %s were valid", accepted, op->name);
}
END_TEST

static void add(TCase *tests) {
    int count = 0;
    while (graft_op_at((size_t)count))
        count++;
    tcase_add_loop_test(tests, no_node_does_harm, 0, count);
}

int main(void) {
    return test_main("hostile nodes", add);
}
