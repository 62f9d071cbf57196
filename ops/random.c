/* Random numbers. plugins/common/random.h is their generator. */
#include "resolve.h"

#include <math.h>

enum { FIRST_NUMBER = 4 };

static const graft_attr_spec specs[] = {
    {.name = "shape", .type = GRAFT_ATTR_INTS},
    {.name = "dtype", .type = GRAFT_ATTR_STRING, .choices = "f32|f16"},
    {.name = "stream", .type = GRAFT_ATTR_INT},
    {.name = "distribution", .type = GRAFT_ATTR_STRING, .choices = "uniform|normal"},
    [FIRST_NUMBER] = {.name = "low", .type = GRAFT_ATTR_FLOAT},
    {.name = "high", .type = GRAFT_ATTR_FLOAT, .default_number = 1},
    {.name = "mean", .type = GRAFT_ATTR_FLOAT},
    {.name = "scale", .type = GRAFT_ATTR_FLOAT, .default_number = 1},
};

/* FNV-1a, less one bit so that it is not negative. Stored graphs depend on it. */
static int64_t hash_of(const char *name) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * UINT64_C(0x100000001b3);
    return (int64_t)(hash >> 1);
}

static graft_status resolve_random(const graft_node *node, op_resolved *resolved,
                                   graft_reason *reason) {
    const graft_attr *sizes = graft_attr_find(node, "shape");
    const graft_attr *stream = graft_attr_find(node, "stream");
    bool normal = op_string_is(node, "distribution", "normal");
    OP_TRY(graft_op_check_shape(sizes, 0, reason));
    graft_op_put_int(resolved, "stream", stream->is_default ? hash_of(node->name) : *stream->ints,
                     OP_REQUIRED);
    graft_op_keep(resolved, node, specs, "distribution");
    for (size_t i = FIRST_NUMBER; i < OP_COUNT(specs); i++) {
        const char *name = specs[i].name;
        double number = graft_attr_float(node, name);
        OP_REQUIRE(isfinite(number), name, "%s is %g, but must be finite", name, number);
        OP_REQUIRE(normal == (i >= FIRST_NUMBER + 2) || number == specs[i].default_number, name,
                   "%s is %g, but the %s distribution has no %s", name, number,
                   graft_attr_string(node, "distribution"), name);
        graft_op_keep(resolved, node, specs, name);
    }
    op_shape shape = {.rank = (int)sizes->count};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = sizes->ints[axis];
    return graft_op_set_output(node, graft_op_read_dtype(node, "dtype"), &shape, reason);
}

const op_def graft_op_random = {.name = "random",
                                OP_INPUTS(0, 0),
                                OP_ATTRS(specs),
                                .parameters = {"shape"},
                                .traits = OP_NEVER_FOLDED,
                                .fill = "high",
                                .channels = OP_CHANNELS_UNKNOWN,
                                .resolve = resolve_random};
