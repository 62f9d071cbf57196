/* A plugin that defines an op: StyleGAN's upfirdn2d. See docs/plugins.md.
 *
 *     cc -O2 -shared -fPIC $(pkg-config --cflags graft) upfirdn2d.c -o upfirdn2d.so
 *
 * stylegan.upfirdn2d(x [batch, channels, height, width], filter [height, width]) puts `up` - 1
 * zeros after each pixel, pads by `padding` (left, right, top, bottom; a negative one crops),
 * convolves each channel with the filter times `gain`, and keeps every `down`th pixel. */
#include <graft/ext/custom_ops.h>

#include <inttypes.h>

#define OP_NAME "stylegan.upfirdn2d"

/* A graph may come from anyone, so sizes and attributes are bounded before they are multiplied. */
enum { MAX_FACTOR = 1 << 10, MAX_SIZE = 1 << 24 };

enum { HEIGHT, WIDTH };

typedef struct upfirdn {
    const graft_tensor *x, *filter, *y;
    int64_t up, down;
    int64_t before[2], after[2];
    float gain;
} upfirdn;

static graft_status read_node(const graft_node *node, upfirdn *op, graft_reason *reason) {
    *op = (upfirdn){.x = node->inputs[0],
                    .filter = node->inputs[1],
                    .y = node->outputs[0],
                    .up = graft_attr_int(node, "up"),
                    .down = graft_attr_int(node, "down"),
                    .gain = (float)graft_attr_float(node, "gain")};
    if (op->x->rank != 4 || op->filter->rank != 2 || op->x->dtype != op->filter->dtype)
        return graft_fail(reason, GRAFT_INVALID, NULL,
                          "needs an image of rank 4 and a filter of rank 2, of one type");
    if (op->up < 1 || op->up > MAX_FACTOR || op->down < 1 || op->down > MAX_FACTOR)
        return graft_fail(reason, GRAFT_INVALID, op->up < 1 || op->up > MAX_FACTOR ? "up" : "down",
                          "up=%" PRId64 " and down=%" PRId64 " must be from 1 to %d", op->up,
                          op->down, MAX_FACTOR);
    const graft_attr *padding = graft_attr_find(node, "padding");
    if (padding->count != 0 && padding->count != 4)
        return graft_fail(reason, GRAFT_INVALID, "padding", "padding has %zu numbers, not 4",
                          padding->count);
    for (size_t i = 0; i < padding->count; i++) {
        if (padding->ints[i] < -MAX_SIZE || padding->ints[i] > MAX_SIZE)
            return graft_fail(reason, GRAFT_INVALID, "padding", "padding %" PRId64 " is too large",
                              padding->ints[i]);
        (i % 2 ? op->after : op->before)[i < 2 ? WIDTH : HEIGHT] = padding->ints[i];
    }
    return GRAFT_OK;
}

/* ---- What the op is ---- */

static graft_status infer(const graft_node *node, graft_reason *reason) {
    upfirdn op;
    graft_status status = read_node(node, &op, reason);
    if (status != GRAFT_OK)
        return status;
    graft_tensor *y = node->outputs[0];
    y->dtype = op.x->dtype;
    y->rank = 4;
    y->shape[0] = op.x->shape[0];
    y->shape[1] = op.x->shape[1];
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        int64_t size = op.x->shape[2 + axis], taps = op.filter->shape[axis];
        if (size > MAX_SIZE)
            return graft_fail(reason, GRAFT_INVALID, NULL, "a size of %" PRId64 " is too large",
                              size);
        int64_t padded = size * op.up + op.before[axis] + op.after[axis];
        if (padded < taps)
            return graft_fail(reason, GRAFT_INVALID, "padding",
                              "a filter of %" PRId64 " does not fit a padded size of %" PRId64,
                              taps, padded);
        y->shape[2 + axis] = (padded - taps) / op.down + 1;
    }
    return GRAFT_OK;
}

static const graft_attr_spec attributes[] = {
    {.name = "up", .type = GRAFT_ATTR_INT, .default_number = 1},
    {.name = "down", .type = GRAFT_ATTR_INT, .default_number = 1},
    {.name = "padding", .type = GRAFT_ATTR_INTS},
    {.name = "gain", .type = GRAFT_ATTR_FLOAT, .default_number = 1},
};

static const graft_op_definition definition = {
    .size = sizeof definition,
    .name = OP_NAME,
    .min_inputs = 2,
    .max_inputs = 2,
    .output_count = 1,
    .attrs = attributes,
    .attr_count = sizeof attributes / sizeof *attributes,
    .infer = infer,
    .example = "{\"graft\": 1, \"outputs\": [\"y\"], \"inputs\": ["
               " {\"name\": \"x\", \"dtype\": \"f32\", \"shape\": [2, 3, 7, 9]},"
               " {\"name\": \"f\", \"dtype\": \"f32\", \"shape\": [4, 5]}], \"nodes\": ["
               " {\"op\": \"" OP_NAME "\", \"inputs\": [\"x\", \"f\"], \"outputs\": [\"y\"],"
               "  \"attrs\": {\"up\": 3, \"down\": 2, \"padding\": [2, 5, -1, 4]}}]}",
};

static const void *extension(void *instance, const char *id) {
    static const graft_custom_ops_ext ops = {sizeof ops, &definition, 1};
    (void)instance;
    return strcmp(id, GRAFT_EXT_CUSTOM_OPS) == 0 ? &ops : NULL;
}

/* ---- How this plugin runs it ---- */

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    (void)state;
    step->kernel = step->allocate(step, sizeof(upfirdn));
    if (!step->kernel)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for the kernel");
    return read_node(step->nodes[0], step->kernel, reason);
}

/* The input position under a tap of an output position, or -1 for a zero. */
static int64_t source_of(const upfirdn *op, int axis, int64_t out, int64_t tap) {
    int64_t at = out * op->down + (op->filter->shape[axis] - 1 - tap) - op->before[axis];
    return at >= 0 && at % op->up == 0 && at / op->up < op->x->shape[2 + axis] ? at / op->up : -1;
}

static float filter_pixel(const upfirdn *op, const float *plane, int64_t row, int64_t column) {
    const float *taps = op->filter->data;
    const int64_t tap_rows = op->filter->shape[HEIGHT], tap_columns = op->filter->shape[WIDTH];
    float sum = 0;
    for (int64_t i = 0; i < tap_rows; i++) {
        int64_t from_row = source_of(op, HEIGHT, row, i);
        for (int64_t j = 0; from_row >= 0 && j < tap_columns; j++) {
            int64_t from_column = source_of(op, WIDTH, column, j);
            if (from_column >= 0)
                sum += plane[from_row * op->x->shape[3] + from_column] * taps[i * tap_columns + j];
        }
    }
    return sum * op->gain;
}

static void filter_plane(void *argument, size_t piece, uint32_t worker) {
    (void)worker;
    const upfirdn *op = argument;
    const float *plane = (const float *)op->x->data + (int64_t)piece * op->x->strides[1];
    float *out = (float *)op->y->data + (int64_t)piece * op->y->strides[1];
    for (int64_t row = 0; row < op->y->shape[2]; row++)
        for (int64_t column = 0; column < op->y->shape[3]; column++)
            *out++ = filter_pixel(op, plane, row, column);
}

static graft_status run(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)reason;
    const graft_tensor *y = call->nodes[0]->outputs[0];
    call->workers->parallel_for(call->workers, (size_t)(y->shape[0] * y->shape[1]), filter_plane,
                                kernel);
    return GRAFT_OK;
}

const graft_plugin *graft_plugin_entry(uint32_t abi_version) {
    static const graft_row row =
        GRAFT_ROW(OP_NAME, GRAFT_BIT(GRAFT_F32), GRAFT_BIT(4), 0, "up down padding gain");
    static const graft_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = GRAFT_ABI_VERSION,
                                        .name = "upfirdn2d",
                                        .version = "1.0",
                                        .priority = 50,
                                        .rows = &row,
                                        .row_count = 1,
                                        .prepare = prepare,
                                        .run = run,
                                        .extension = extension};
    (void)abi_version;
    return &plugin;
}
