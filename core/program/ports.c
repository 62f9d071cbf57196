#include "program/ports.h"

#include "graph/channels.h"
#include "program/fold.h"

const char graft_pixel_formats[][8] = {"",        "rgba8",   "bgra8", "rgba16",
                                       "rgb10a2", "rgba16f", "r32f",  "rgba32f"};

static bool is_image(const graft_tensor *type, int64_t channel_axis) {
    return (graft_is_float(type->dtype) || type->dtype == GRAFT_U8) &&
           (type->rank == 3 || (type->rank == 4 && type->shape[0] == 1)) &&
           graft_is_channel_count(type->shape[type->rank + channel_axis]);
}

/* Sizes decide only where just one end could hold the channels. */
static bool find_channels(graft_port *of, const graft_tensor *type, int64_t stated_axis,
                          fault *raised) {
    bool may_be_first = stated_axis != CHANNELS_LAST && is_image(type, CHANNELS_FIRST);
    bool may_be_last = stated_axis != CHANNELS_FIRST && is_image(type, CHANNELS_LAST);
    short_text shape = graft_shape_text(type->shape, (size_t)type->rank);
    if (!may_be_first && !may_be_last)
        return INVALID(
            raised,
            "it is %s %s, but pixels need one image of 1, 3 or 4 channels%s, in f32, f16 or u8",
            graft_dtype_name(type->dtype), shape.text, stated_axis ? " on its 'channel_axis'" : "");
    if (may_be_first != may_be_last || graft_element_count(type) == 1)
        of->channel_axis = may_be_first ? CHANNELS_FIRST : CHANNELS_LAST;
    return of->channel_axis ||
           INVALID(raised,
                   "the graph does not show whether %s has its channels first or last: set "
                   "the binding's 'channel_axis' to -3 or -1",
                   shape.text);
}

/* A `pixels` node, and all that it points at. */
typedef struct pixels_node {
    node node;
    graft_tensor *tensors[2];
    graft_attr attrs[9];
    int64_t to_frame, channel_axis, linear, premultiplied;
    double black, white, mean[PIXEL_CHANNELS], deviation[PIXEL_CHANNELS];
} pixels_node;

/* An attribute at its default asks nothing of a plugin's row. */
static void take_statistics(pixels_node *made, const graft_binding *binding) {
    graft_attr *mean = &made->attrs[COUNT_OF(made->attrs) - 2], *deviation = mean + 1;
    for (size_t i = 0; i < PIXEL_CHANNELS; i++) {
        made->mean[i] = binding->mean[i];
        made->deviation[i] = binding->deviation[i] != 0 ? binding->deviation[i] : 1;
        mean->is_default &= made->mean[i] == 0;
        deviation->is_default &= made->deviation[i] == 1;
    }
}

static bool add_pixels(program *built, size_t index, value *from, value *to) {
    const graft_binding *binding = &built->bindings[index];
    const graft_port *facts = &built->ports[index];
    size_t name_bytes = strlen(facts->name) + sizeof "/pixels";
    char *name = NEW(built->memory, char, name_bytes);
    pixels_node *made = NEW(built->memory, pixels_node, 1);
    if (!name || !made)
        return false;
    graft_append(name, name_bytes, "%s/pixels", facts->name);
    bool has_range = binding->black != binding->white;
    *made = (pixels_node){
        .node = {.bound = {sizeof(graft_node), name, graft_op_pixels.name, made->tensors, 1,
                           made->tensors + 1, 1, made->attrs, COUNT_OF(made->attrs), 0, 0},
                 .origin = NONE,
                 .op = &graft_op_pixels},
        .tensors = {&from->tensor, &to->tensor},
        .attrs = {{"to_frame", GRAFT_ATTR_BOOL, .count = 1, .ints = &made->to_frame},
                  {"format", GRAFT_ATTR_STRING, .string = graft_pixel_formats[binding->pixels]},
                  {"channel_axis", GRAFT_ATTR_INT, .count = 1, .ints = &made->channel_axis},
                  {"black", GRAFT_ATTR_FLOAT, .count = 1, .floats = &made->black},
                  {"white", GRAFT_ATTR_FLOAT, .count = 1, .floats = &made->white},
                  {"premultiplied", GRAFT_ATTR_BOOL, .is_default = !binding->premultiplied,
                   .count = 1, .ints = &made->premultiplied},
                  {"linear", GRAFT_ATTR_BOOL, .is_default = !binding->linear, .count = 1,
                   .ints = &made->linear},
                  {"mean", GRAFT_ATTR_FLOATS, .is_default = true, .count = PIXEL_CHANNELS,
                   .floats = made->mean},
                  {"deviation", GRAFT_ATTR_FLOATS, .is_default = true, .count = PIXEL_CHANNELS,
                   .floats = made->deviation}},
        .to_frame = index >= built->input_count,
        .channel_axis = facts->channel_axis,
        .linear = binding->linear,
        .premultiplied = binding->premultiplied,
        .black = has_range ? binding->black : 0,
        .white = has_range                  ? binding->white
                 : facts->dtype == GRAFT_U8 ? UINT8_MAX
                                            : 1};
    take_statistics(made, binding);
    return graft_fold(built, &made->node, true) &&
           (to->constant || graft_add_node(built, &made->node));
}

bool graft_bind_port(program *built, size_t index, value *tensor) {
    bool is_input = index < built->input_count;
    const graft_binding *binding = &built->bindings[index];
    const graft_tensor *type = &tensor->tensor;
    graft_port *facts = &built->ports[index];
    facts->dtype = type->dtype;
    facts->rank = type->rank;
    memcpy(facts->shape, type->shape, sizeof facts->shape);
    facts->bytes = graft_tensor_bytes(type);
    built->port_values[index] = tensor;
    if (!binding->pixels)
        return true;
    if (!find_channels(facts, type, binding->channel_axis, built->raised))
        return false;
    const int64_t *sizes =
        type->shape + type->rank - (facts->channel_axis == CHANNELS_FIRST ? 2 : 3);
    if (binding->pixels == GRAFT_PIXELS_R32F && type->shape[type->rank + facts->channel_axis] != 1)
        return INVALID(built->raised, "pixels in r32f need an image of one channel");
    static const uint8_t sizes_of_pixels[] = {0, 4, 4, 8, 4, 8, 4, 16};
    int64_t pixel_bytes = sizes_of_pixels[binding->pixels];
    graft_tensor pixels =
        graft_tensor_make(GRAFT_U8, 3, (int64_t[]){sizes[0], sizes[1], pixel_bytes});
    value *frame = built->port_values[index] = graft_value_new(built, facts->name, &pixels);
    facts->bytes = graft_tensor_bytes(&pixels);
    return frame && add_pixels(built, index, is_input ? frame : tensor, is_input ? tensor : frame);
}
