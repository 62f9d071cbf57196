#include "launch.h"
#include "rows.h"

extern const vulkan_shader vulkan_pixels_shader;

graft_status vulkan_prepare_pixels(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    bool to_frame = graft_attr_int(node, "to_frame");
    graft_tensor *x = node->inputs[0], *y = node->outputs[0];
    graft_tensor *image = to_frame ? x : y, *frame = to_frame ? y : x;
    int channel_axis = image->rank + (int)graft_attr_int(node, "channel_axis");
    int64_t channels = image->shape[channel_axis], pixels = span_of(frame, 0, 2);
    const graft_attr *linear = graft_attr_find(node, "linear");
    spare_conversion(image);
    graft_set_layout(frame, GRAFT_LAYOUT_PLAIN);
    /* Channels last is a layout of the pixels only where they are the image's second axis. */
    if (channel_axis != 1)
        graft_set_layout(image, GRAFT_LAYOUT_PLAIN);
    uint32_t constants[] = {image->dtype,
                            to_frame,
                            (uint32_t)CHOICE_OF(node, "format", PIXEL_FORMATS),
                            (uint32_t)channels,
                            (uint32_t)pixels,
                            image->strides[channel_axis] == 1,
                            linear && linear->ints[0]};
    struct {
        float black[QUAD], range[QUAD];
        uint32_t count;
    } push = {.count = to_frame ? (uint32_t)pixels
                                : vulkan_ceil_div(pixels * channels,
                                                  per_word(graft_dtype_size(image->dtype)))};
    double black = graft_attr_float(node, "black");
    for (int i = 0; i < QUAD; i++) {
        double deviation = graft_attr_floats(node, "deviation")[i];
        push.black[i] = (float)((black - graft_attr_floats(node, "mean")[i]) / deviation);
        push.range[i] = (float)((graft_attr_float(node, "white") - black) / deviation);
    }
    vulkan_dispatch dispatch = {.shader = &vulkan_pixels_shader,
                                CONSTANTS(constants),
                                PUSH(push),
                                .bindings = {vulkan_read(x), vulkan_write(y)}};
    return launch(kernel, &dispatch, push.count);
}
