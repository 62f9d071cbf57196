/* Quantised layers against cpu_ref. Scales are powers of two unless a test says otherwise. Nothing
 * is then rounded but by `quantize`, so the results must be the same, ties included. */
#include "op_check.h"

#include <graft/report.h>
#include <math.h>
#include <stdio.h>

#ifdef SIMD_HAS_AVX_VNNI
#include <cpuid.h>
#endif

/* Reads the `error` in scope. */
#define MUST(call) ck_assert_msg((call) == GRAFT_OK, "%s", error.message)

typedef enum form { QDQ, QLINEAR, DYNAMIC, FORMS } form;
typedef enum values { BYTES, EXTREMES, ZEROS, SCALES, BIASES } values;

typedef struct shape {
    int rank;
    int64_t sizes[GRAFT_MAX_RANK];
} shape;

/* A graph under construction. */
typedef struct model {
    op_check *check;
    char *inputs, *constants, *nodes;
    test_tensors given;
    int names;
    bool extreme, inexact;
} model;

static const shape scalar = {0};

static bool chance(model *m, int one_in) {
    return pick(m->check, 1, one_in) == 1;
}

static graft_dtype pick_byte(model *m) {
    return chance(m, 2) ? GRAFT_U8 : GRAFT_I8;
}

static double pick_value(model *m, graft_dtype dtype, values kind, double unit) {
    const int least = dtype == GRAFT_I8 ? INT8_MIN : 0;
    if (kind == SCALES)
        return unit * (m->inexact ? 1.5 + test_random_real(&m->check->seed) / 2
                                  : (double)pick(m->check, 1, 2));
    if (kind == BIASES)
        return unit * (double)pick(m->check, -3000, 3000);
    if (kind == ZEROS)
        return 0;
    return least + (double)(kind == EXTREMES ? UINT8_MAX * !chance(m, 8) : pick(m->check, 0, 255));
}

/* Takes over the tensor's memory. */
static text add_values(model *m, test_tensor tensor, bool constant) {
    text name = text_of("'t%d'", m->names++);
    char **list = constant ? &m->constants : &m->inputs;
    test_append(list, ",{'name':%s,'dtype':'%s','shape':[%s]", name.text,
                graft_dtype_name(tensor.dtype), list_of(tensor.shape, tensor.rank).text);
    if (constant) {
        char *numbers = calloc(tensor.count + 1, 20), *end = numbers;
        for (size_t i = 0; i < tensor.count; i++)
            end += sprintf(end, ",%.9g", test_get(&tensor, i));
        test_append(list, ",'values':[%s]", numbers + 1);
        free(numbers);
        free(tensor.data);
    } else {
        m->given.at[m->given.count++] = tensor;
    }
    test_append(list, "}");
    return name;
}

static text add_tensor(model *m, graft_dtype dtype, shape size, bool constant, values kind,
                       double unit) {
    test_tensor tensor = test_tensor_create(dtype, size.rank, size.sizes);
    for (size_t i = 0; i < tensor.count; i++)
        test_set(&tensor, i, pick_value(m, dtype, kind, unit));
    return add_values(m, tensor, constant);
}

static text add_node(model *m, const char *op, text inputs, const char *attrs) {
    text name = text_of("'t%d'", m->names++);
    test_append(&m->nodes, ",{'op':'%s','inputs':[%s],'outputs':[%s],'attrs':{%s}}", op,
                inputs.text, name.text, attrs);
    return name;
}

static text both(text a, text b) {
    return text_of("%s,%s", a.text, b.text);
}

/* A scale and a zero point. */
static text add_unit(model *m, graft_dtype dtype, double scale) {
    text scales = add_tensor(m, GRAFT_F32, scalar, true, SCALES, scale);
    return both(scales, add_tensor(m, dtype, scalar, true, BYTES, 0));
}

static text add_floats(model *m, shape size, double scale) {
    graft_dtype dtype = pick_byte(m);
    text bytes = add_tensor(m, dtype, size, false, BYTES, 0);
    return add_node(m, "dequantize", both(bytes, add_unit(m, dtype, scale)), "");
}

typedef struct layer {
    const char *op;
    text attrs;
    shape x, weights, y, per_column; /* the last broadcasts to `y` */
    int column_axis;                 /* of the weights */
    int64_t columns, depth;
    bool computed_weights;
} layer;

static text add_one(model *m, shape size) {
    test_tensor ones = test_tensor_create(GRAFT_F32, size.rank, size.sizes);
    for (size_t i = 0; i < ones.count; i++)
        test_set(&ones, i, 1);
    return add_values(m, ones, true);
}

/* A layer as the importer writes each form. Its floats are about 1 in size. */
static text add_layer(model *m, const layer *l, form kind) {
    const graft_dtype x_type = pick_byte(m), weight_type = pick_byte(m);
    const values bytes = m->extreme ? EXTREMES : BYTES;
    const double unit = exp2(-14 - round(log2((double)l->depth) / (m->extreme ? 1 : 2)));
    const shape list = {1, {l->columns}}, each = chance(m, 3) ? scalar : list;
    const text axis = text_of("'axis':%d", l->column_axis);
    text x = add_tensor(m, x_type, l->x, false, bytes, 0);
    text x_scale =
        kind == QDQ ? add_tensor(m, GRAFT_F32, scalar, true, SCALES, 1) : add_one(m, scalar);
    text x_zero = add_tensor(m, x_type, scalar, kind != DYNAMIC, BYTES, 0);
    text w = add_tensor(m, weight_type, l->weights, !l->computed_weights, bytes, 0);
    text w_scale =
        kind == QDQ ? add_tensor(m, GRAFT_F32, each, true, SCALES, unit) : add_one(m, each);
    text w_zero = add_tensor(m, weight_type, each, true, chance(m, 2) ? ZEROS : BYTES, 0);
    text inputs = add_node(m, "dequantize", both(x, both(x_scale, x_zero)), "");
    inputs = both(inputs, add_node(m, "dequantize", both(w, both(w_scale, w_zero)), axis.text));
    if (kind == QDQ && chance(m, 2)) {
        text whole = add_tensor(m, GRAFT_I32, list, true, BIASES, 1);
        text scale = chance(m, 4) ? w_scale : add_node(m, "mul", both(x_scale, w_scale), "");
        inputs = both(inputs, add_node(m, "dequantize", both(whole, scale), "'axis':0"));
    } else if (kind != DYNAMIC && chance(m, 2)) {
        bool whole = strcmp(l->op, "matmul") == 0 && chance(m, 3);
        inputs = both(inputs, add_tensor(m, GRAFT_F32, whole ? l->y : list, !chance(m, 4), BIASES,
                                         kind == QDQ ? 4 * unit : 1));
    }
    text y = add_node(m, l->op, inputs, l->attrs.text);
    if (kind == QDQ)
        return y;
    text factor =
        add_tensor(m, GRAFT_F32, each.rank ? l->per_column : scalar, kind != DYNAMIC, SCALES, unit);
    y = add_node(m, "mul", both(y, factor), "");
    return kind == DYNAMIC
               ? add_node(m, "add",
                          both(add_tensor(m, GRAFT_F32, l->per_column, true, BIASES, 0x1p-12), y),
                          "")
               : y;
}

/* Some of what follows layers in real models. */
static text add_followers(model *m, const layer *l, text y) {
    for (int64_t left = pick(m->check, 0, 3); left > 0; left--) {
        const int64_t choice = pick(m->check, 0, 7);
        const char *op = chance(m, 3) ? "mul" : "add";
        const shape size = chance(m, 2) ? l->y : chance(m, 3) ? scalar : l->per_column;
        if (choice < 3) {
            text unit = add_unit(m, pick_byte(m), 0x1p-6);
            y = add_node(m, "dequantize", both(add_node(m, "quantize", both(y, unit), ""), unit),
                         "");
        } else if (choice == 3) {
            y = add_node(m, op, both(add_floats(m, size, 0x1p-7), y), "");
        } else if (choice == 4) {
            y = add_node(m, op, both(y, add_tensor(m, GRAFT_F32, size, false, BIASES, 0x1p-10)),
                         "");
        } else {
            y = add_node(m,
                         choice == 5   ? "abs"
                         : choice == 6 ? "relu"
                                       : "clip",
                         y, choice == 7 ? "'alpha':-0.3,'beta':0.8" : "");
        }
    }
    return chance(m, 3) ? y
                        : add_node(m, "quantize", both(y, add_unit(m, pick_byte(m), 0x1p-6)), "");
}

typedef struct outcome {
    int steps, int8_steps, polls;
    bool winograd;
    size_t packed;
} outcome;

static outcome describe(const graft_executor *executor) {
    outcome seen = {0};
    graft_report *report = NULL;
    graft_error error = {""};
    MUST(graft_report_create(executor, &report, &error));
    for (size_t i = 0; i < report->node_count; i++) {
        const graft_node_info *node = report->nodes[i];
        if (node->fate != GRAFT_FATE_RUNS || node->step < seen.steps)
            continue;
        seen.steps = node->step + 1;
        seen.int8_steps += strncmp(node->kernel, "int8", 4) == 0;
        seen.winograd |= strstr(node->kernel, "winograd") != NULL;
        /* Under emulation, the instruction set that this processor must get. */
        const char *wanted = getenv("GRAFT_TEST_INT8_ISA"), *chosen = strstr(node->kernel, ", ");
        if (wanted && chosen)
            ck_assert_str_eq(chosen + 2, wanted);
    }
    seen.packed = report->memory->packed;
    graft_report_destroy(report);
    return seen;
}

static int run_in_parts(graft_executor *executor, const test_tensors *inputs, test_tensor *y) {
    graft_input in[TEST_MAX_TENSORS];
    for (size_t i = 0; i < inputs->count; i++)
        in[i] = (graft_input){.data = inputs->at[i].data, .bytes = inputs->at[i].bytes};
    graft_error error = {""};
    memset(y->data, UINT8_MAX, y->bytes);
    MUST(graft_submit(executor, in, inputs->count,
                      &(graft_output){.data = y->data, .bytes = y->bytes}, 1, &error));
    int polls = 1;
    while (graft_poll(executor, 0, &error) == GRAFT_PENDING)
        polls++;
    return polls;
}

/* An inexact model is left to `verify`, which has no other backend to move a step to. */
static outcome check_model(model m, text y) {
    char *json =
        test_format("{'graft':1,'inputs':[%s],'nodes':[%s],'outputs':[%s],'constants':[%s]}",
                    m.inputs + 1, m.nodes + 1, y.text, m.constants ? m.constants + 1 : "");
    graft_graph *graph = test_graph(m.check->runtime, "%s", json);
    graft_executor_options options = {.size = sizeof options,
                                      .backends = m.check->backend,
                                      .threads = (uint32_t)pick(m.check, 1, 3),
                                      .verify = m.inexact};
    graft_executor *executor = NULL, *reference = NULL;
    graft_error error = {""};
    MUST(graft_executor_create(graph, &options, &executor, &error));
    test_tensors found = test_run(executor, &m.given);
    outcome seen = describe(executor);
    if (!m.inexact) {
        options = (graft_executor_options){
            .size = sizeof options, .backends = "cpu_ref", .no_rewrites = true};
        MUST(graft_executor_create(graph, &options, &reference, &error));
        test_tensors expected = test_run(reference, &m.given);
        double whole = test_error(found.at, expected.at);
        seen.polls = run_in_parts(executor, &m.given, found.at);
        ck_assert_msg(whole == 0 && test_error(found.at, expected.at) == 0,
                      "%s is off by %g, or when split: %.3000s", m.check->backend, whole, json);
        test_tensors_free(&expected);
    }
    test_tensors_free(&found);
    test_tensors_free(&m.given);
    graft_executor_destroy(executor);
    graft_executor_destroy(reference);
    graft_graph_destroy(graph);
    free(json);
    free(m.inputs);
    free(m.constants);
    free(m.nodes);
    return seen;
}

static outcome check_layer(model m, const layer *l, form kind) {
    text y = add_followers(&m, l, add_layer(&m, l, kind));
    outcome seen = check_model(m, y);
    ck_assert_msg(seen.int8_steps > 0, "it ran in floats: %s %s", l->op, l->attrs.text);
    return seen;
}

static int64_t pick_channels(op_check *check) {
    static const int64_t counts[] = {1, 2, 3, 4, 5, 8, 15, 16, 17, 24, 33, 48, 64, 70, 81};
    return counts[pick(check, 0, TEST_COUNT(counts) - 1)];
}

typedef enum conv_kind { DENSE, GROUPED, DEPTHWISE, TRANSPOSED, CONV_KINDS } conv_kind;

static layer pick_conv(op_check *check, conv_kind kind, int spatial, int64_t most_size) {
    const int64_t groups = kind == GROUPED     ? pick(check, 2, 3)
                           : kind == DEPTHWISE ? pick_channels(check) + 1
                                               : 1;
    const int64_t in = kind == DEPTHWISE ? 1 : pick_channels(check) / (most_size > 20 ? 4 : 1) + 1;
    const int64_t out = kind == DEPTHWISE ? 1 : pick_channels(check), batch = pick(check, 1, 2);
    const int rank = 2 + spatial;
    layer l = {"conv",
               .x = {rank, {batch, groups * in}},
               .weights = {rank, {groups * out, in}},
               .y = {rank, {batch, groups * out}},
               .per_column = {rank - 1, {groups * out, 1, 1}},
               .columns = groups * out,
               .depth = in};
    if (kind == TRANSPOSED) {
        l.weights = (shape){rank, {in, out}};
        l.column_axis = 1;
    }
    int64_t stride[2], dilation[2], padding[4] = {0};
    for (int i = 0; i < spatial; i++) {
        const int64_t kernel = l.weights.sizes[2 + i] = pick(check, 1, kind == DEPTHWISE ? 6 : 3);
        stride[i] = kind == TRANSPOSED ? kernel : pick(check, 0, 1) ? 1 : pick(check, 2, 3);
        dilation[i] = kind == TRANSPOSED || pick(check, 0, 2) ? 1 : pick(check, 2, 4);
        if (kind != TRANSPOSED && pick(check, 0, 2)) {
            padding[i] = pick(check, 0, 3);
            padding[spatial + i] = pick(check, 0, 3);
        }
        const int64_t spare = padding[i] + padding[spatial + i] - (kernel - 1) * dilation[i] - 1;
        const int64_t size = l.x.sizes[2 + i] =
            (spare < 0 ? -spare : 1) + pick(check, 0, i + 1 < spatial ? 9 : most_size);
        l.y.sizes[2 + i] = kind == TRANSPOSED ? size * kernel : (size + spare) / stride[i] + 1;
        l.depth *= kernel;
    }
    l.attrs = text_of("'groups':%d,'stride':[%s],'dilation':[%s],'padding':[%s],'transposed':%s",
                      (int)groups, list_of(stride, spatial).text, list_of(dilation, spatial).text,
                      list_of(padding, 2 * spatial).text, kind == TRANSPOSED ? "true" : "false");
    l.computed_weights = !pick(check, 0, 7);
    return l;
}

static layer make_matmul(int64_t batch, int64_t rows, int64_t depth, int64_t columns, int variant) {
    const bool turns_a = variant & 1, turns_b = variant & 2, batched = variant & 4;
    layer l = {"matmul",
               text_of("'transpose_a':%s,'transpose_b':%s", turns_a ? "true" : "false",
                       turns_b ? "true" : "false"),
               .x = {3, {batch, turns_a ? depth : rows, turns_a ? rows : depth}},
               .weights = {2 + batched, {batch}},
               .y = {3, {batch, rows, columns}},
               .per_column = {1, {columns}},
               .column_axis = batched + !turns_b,
               .columns = columns,
               .depth = depth,
               .computed_weights = variant & 8};
    l.weights.sizes[batched + turns_b] = depth;
    l.weights.sizes[l.column_axis] = columns;
    return l;
}

/* The builds of the other tests; then `wide`, which alone is plain C on x86; then AVX-VNNI. */
static op_check begin(int isa) {
    if (isa < 3)
        return op_check_begin(isa);
    op_check check = op_check_begin(0);
    graft_error error = {""};
    check.backend = isa == 3 ? "simd_wide" : "simd_avxvnni";
    check.seed = (uint64_t)isa + 1;
    text path = text_of("%s/tests/cpu_simd/.libs/%s" PLUGIN_SUFFIX, BUILD_DIR, check.backend);
    MUST(graft_plugin_load(check.runtime, path.text, &error));
    return check;
}

static int isa_count(void) {
    int more = 1;
#ifdef SIMD_HAS_AVX_VNNI
    unsigned eax = 0, ebx, ecx, edx;
    more += __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & bit_AVXVNNI);
#endif
    return OP_ISAS > 1 ? OP_ISAS + more : 1;
}

START_TEST(convolutions_are_exact) {
    op_check check = begin(_i);
    for (int round = 0; round < 96; round++) {
        layer l = pick_conv(&check, round % CONV_KINDS, round % 5 ? 2 : 1,
                            round % 5 == 0 ? 2000 * (round % 3 == 0) + 30
                            : round % 11   ? 9
                                           : 200);
        check_layer((model){&check, .extreme = round % 7 == 0}, &l, round % FORMS);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(matrix_products_are_exact) {
    op_check check = begin(_i);
    for (int round = 0; round < 64; round++) {
        int64_t batch = pick(&check, 1, 3), rows = pick(&check, 1, round % 3 ? 9 : 110);
        int64_t depth = pick_channels(&check);
        layer l = make_matmul(batch, rows, depth, pick_channels(&check), round % 16);
        check_layer((model){&check, .extreme = round % 5 == 0}, &l, round % FORMS);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

static text add_filled(model *m, graft_dtype dtype, shape size, bool constant, int value) {
    test_tensor tensor = test_tensor_create(dtype, size.rank, size.sizes);
    memset(tensor.data, value, tensor.bytes);
    return add_values(m, tensor, constant);
}

/* Each product is the largest that there is, and the sum almost leaves i32. */
START_TEST(the_longest_sums_do_not_saturate) {
    enum { DEPTH = 33025 };
    op_check check = begin(_i);
    for (int round = 0; round < 16; round++) {
        model m = {.check = &check};
        text operands[2];
        for (int i = 0; i < 2; i++) {
            const graft_dtype dtype = round >> i & 1 ? GRAFT_I8 : GRAFT_U8;
            const int value = (dtype == GRAFT_I8 ? 0x80 : 0) ^ (round >> i & 4 ? 0xff : 0);
            text bytes =
                add_filled(&m, dtype, (shape){2, {i ? DEPTH : 2, i ? 3 : DEPTH}}, false, value);
            text one = add_one(&m, scalar), zero = add_filled(&m, dtype, scalar, true, ~value);
            operands[i] = add_node(&m, "dequantize", both(bytes, both(one, zero)), "");
        }
        text y = add_node(&m, "matmul", both(operands[0], operands[1]), "");
        ck_assert_int_eq(check_model(m, y).int8_steps, 1);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(any_scales_pass_verification) {
    op_check check = begin(_i);
    for (int round = 0; round < 36; round++) {
        model m = {&check, .inexact = true};
        layer l = round % 2 ? pick_conv(&check, round / 2 % CONV_KINDS, 2, 15)
                            : make_matmul(2, 150, 30, 70, 0);
        text y = add_layer(&m, &l, round % FORMS);
        y = add_followers(&m, &l, round % 4 ? y : add_node(&m, "gelu", y, ""));
        ck_assert_int_gt(check_model(m, y).int8_steps, 0);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

static text requantize(model *m, text y, text unit) {
    return add_node(m, "dequantize", both(add_node(m, "quantize", both(y, unit), ""), unit), "");
}

static text add_plain_conv(model *m, text x, int64_t in, int64_t out) {
    text weights = add_tensor(m, GRAFT_I8, (shape){4, {out, in, 3, 3}}, true, BYTES, 0);
    text scale = add_tensor(m, GRAFT_F32, scalar, true, SCALES, 0x1p-11);
    return add_node(m, "conv", both(x, add_node(m, "dequantize", both(weights, scale), "")),
                    "'padding':1");
}

/* A value is read by a layer, a residual, a pool and a concatenation, and is never widened. */
START_TEST(activations_stay_bytes) {
    op_check check = begin(_i);
    for (int round = 0; round < 8; round++) {
        model m = {.check = &check};
        const int64_t channels = round % 2 ? 16 : 83;
        const graft_dtype dtype = round & 2 ? GRAFT_I8 : GRAFT_U8;
        const text unit = add_unit(&m, dtype, 0x1p-6);
        text x = add_floats(&m, (shape){4, {2, 3, 7, 6}}, 0x1p-6);
        x = requantize(&m, add_plain_conv(&m, x, 3, channels), unit);
        text y = add_plain_conv(&m, x, channels, channels);
        y = add_node(&m, "add", both(requantize(&m, y, add_unit(&m, dtype, 0x1p-6)), x), "");
        text pooled = add_node(&m, "pool", x, "'function':'max','kernel':3,'padding':1,'stride':1");
        y = add_node(&m, "concat", both(y, pooled), "'axis':1");
        y = add_plain_conv(&m, requantize(&m, y, unit), 2 * channels, 5);
        y = add_node(&m, "quantize", both(y, unit), "");
        outcome seen = check_model(m, y);
        ck_assert_int_eq(seen.int8_steps, 4);
        ck_assert_int_eq(seen.steps, 5); /* the last one makes the output plain */
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(elementwise_nodes_between_bytes_are_exact) {
    op_check check = begin(_i);
    int fused = 0;
    for (int round = 0; round < 40; round++) {
        model m = {.check = &check};
        const int64_t columns = round % 8 ? 16 + pick_channels(&check) : 2100;
        const layer l = make_matmul(2, pick(&check, 1, round % 8 ? 50 : 2), 1, columns, 0);
        text y = round % 2 ? add_floats(&m, l.y, 0x1p-7)
                           : requantize(&m, add_tensor(&m, GRAFT_F32, l.y, false, BIASES, 0x1p-10),
                                        add_unit(&m, pick_byte(&m), 0x1p-6));
        for (size_t i = 0; round % 2 == 0 && i < 4; i++)
            test_set(m.given.at, i, (double[]){NAN, INFINITY, -INFINITY, -3e38}[i]);
        y = add_followers(&m, &l, y);
        fused += check_model(m, y).int8_steps;
    }
    ck_assert_int_gt(fused, 20);
    graft_runtime_destroy(check.runtime);
}
END_TEST

static text add_number(model *m, double value) {
    test_tensor number = test_tensor_create(GRAFT_F32, 0, scalar.sizes);
    test_set(&number, 0, value);
    return add_values(m, number, true);
}

/* The nodes that the importer writes for DynamicQuantizeLinear, and then a `dequantize`. */
static text quantize_dynamically(model *m, text x) {
    text most = add_node(m, "reduce", x, "'function':'max','keep_dims':false");
    text above = add_node(m, "relu", most, "");
    text least = add_node(m, "reduce", x, "'function':'min','keep_dims':false");
    text below = add_node(m, "relu", add_node(m, "neg", least, ""), "");
    text range = add_node(m, "add", both(above, below), "");
    text is_zero = add_node(m, "equal", both(range, add_number(m, 0)), "");
    text unit = add_node(m, "div", both(range, add_number(m, UINT8_MAX)), "");
    text scale = add_node(m, "where", both(is_zero, both(add_number(m, 1), unit)), "");
    return requantize(m, x, both(scale, add_node(m, "quantize", both(below, scale), "")));
}

START_TEST(dynamic_quantisation_is_exact) {
    static const double odd_ones[] = {0, 7, -7, NAN, INFINITY, -INFINITY, 3e38};
    op_check check = begin(_i);
    for (int round = 0; round < 28; round++) {
        model m = {.check = &check};
        const shape size = {3, {1, pick(&check, 1, 9), pick(&check, 1, round % 2 ? 20 : 20000)}};
        text x = add_tensor(&m, GRAFT_F32, size, false, round < 7 ? ZEROS : BIASES, 1e-3);
        test_set(m.given.at, pick(&check, 0, (int64_t)m.given.at->count - 1), odd_ones[round % 7]);
        x = round < 21 ? x : add_node(&m, "abs", x, "");
        x = quantize_dynamically(&m, x);
        outcome seen = check_model(m, x);
        ck_assert_int_eq(seen.int8_steps, 1);
        ck_assert_int_le(seen.steps, 3);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(pools_of_bytes_are_exact) {
    op_check check = begin(_i);
    for (int round = 0; round < 12; round++) {
        model m = {.check = &check};
        const shape size = {4, {2, 16 + round * 7, pick(&check, 3, 9), pick(&check, 4, 9)}};
        text attrs =
            text_of("'function':'max','kernel':[%d,%d],'stride':[2,%d],'ceil_mode':%s,"
                    "'padding':[%d,1,1,0]",
                    2 + round % 2, 2 + round % 3, 1 + round % 4, pick_truth(&check), round / 6);
        text y = add_node(&m, "pool", add_tensor(&m, GRAFT_U8, size, false, BYTES, 0), attrs.text);
        ck_assert_int_eq(check_model(m, y).int8_steps, 1);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(few_rows_read_blocks_of_bytes_in_place) {
    op_check check = begin(_i);
    for (int round = 0; round < 24; round++) {
        model m = {&check, .inexact = true};
        const int64_t block = 16 << round % 3, blocks = pick(&check, 1, 4);
        const int64_t columns = pick_channels(&check) + 1;
        const shape each = {2, {columns, blocks}};
        const graft_dtype dtype = pick_byte(&m);
        text inputs = add_tensor(&m, dtype, (shape){2, {columns, blocks * block}}, true, BYTES, 0);
        inputs = both(inputs, add_tensor(&m, GRAFT_F32, each, true, SCALES, 0.01));
        inputs = round % 4 ? both(inputs, add_tensor(&m, dtype, each, true, BYTES, 0)) : inputs;
        text weights = add_node(&m, "dequantize", inputs, text_of("'block':%d", (int)block).text);
        const shape rows = {3, {1 + round % 2, pick(&check, 1, 6), blocks * block}};
        inputs = both(add_tensor(&m, GRAFT_F32, rows, false, BIASES, 1e-3), weights);
        if (round % 5)
            inputs =
                both(inputs, add_tensor(&m, GRAFT_F32, (shape){1, {columns}}, true, BIASES, 1e-3));
        text y = add_node(&m, "matmul", inputs, "'transpose_b':true");
        const outcome seen = check_model(m, y);
        ck_assert(seen.steps == 1 && seen.int8_steps == 1 && seen.packed == 0);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* Weights of one sign are a blur, which must not use it. */
START_TEST(large_images_use_winograd_without_a_pack) {
    op_check check = begin(_i);
    for (int blurs = 0; blurs < 2; blurs++) {
        model m = {&check, .inexact = true};
        text x = add_tensor(&m, GRAFT_F32, (shape){4, {1, 32, 36, 36}}, false, BIASES, 1e-3);
        text bytes =
            add_tensor(&m, blurs ? GRAFT_U8 : GRAFT_I8, (shape){4, {32, 32, 3, 3}}, true, BYTES, 0);
        text scales = add_tensor(&m, GRAFT_F32, (shape){1, {32}}, true, SCALES, 1e-3);
        text weights = add_node(&m, "dequantize", both(bytes, scales), "'axis':0");
        text y = add_node(&m, "conv", both(x, weights), "'padding':1");
        const outcome seen = check_model(m, y);
        ck_assert(seen.winograd == !blurs && (seen.packed != 0) == blurs);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(a_long_layer_has_parts) {
    op_check check = begin(_i);
    layer l = make_matmul(1, 6000, 4, 1500, 0);
    model m = {.check = &check};
    text y = add_layer(&m, &l, QDQ);
    ck_assert_int_gt(check_model(m, y).polls, 1);
    graft_runtime_destroy(check.runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, convolutions_are_exact, 0, isa_count());
    tcase_add_loop_test(tests, matrix_products_are_exact, 0, isa_count());
    tcase_add_loop_test(tests, the_longest_sums_do_not_saturate, 0, isa_count());
    tcase_add_loop_test(tests, any_scales_pass_verification, 0, isa_count());
    tcase_add_loop_test(tests, activations_stay_bytes, 0, isa_count());
    tcase_add_loop_test(tests, elementwise_nodes_between_bytes_are_exact, 0, isa_count());
    tcase_add_loop_test(tests, dynamic_quantisation_is_exact, 0, isa_count());
    tcase_add_loop_test(tests, pools_of_bytes_are_exact, 0, isa_count());
    tcase_add_loop_test(tests, few_rows_read_blocks_of_bytes_in_place, 0, isa_count());
    tcase_add_loop_test(tests, large_images_use_winograd_without_a_pack, 0, 1);
    tcase_add_loop_test(tests, a_long_layer_has_parts, 0, 1);
}

int main(void) {
    return test_main("cpu_simd int8", add);
}
