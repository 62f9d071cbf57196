#include "pixels.h"

#include "../common/text.h"
#include "../formats/image_alpha.h"

#include <stdlib.h>

enum { ANY_SIZE = -1, LAST_AXIS = -1 };

/* A shape read as an image. A symbol is ANY_SIZE. */
typedef struct image_shape {
    int64_t channels, height, width;
    bool channels_last;
} image_shape;

static const char image_shapes[] = "one image with 1, 3 or 4 channels, first or last";

static bool holds_pixels(graft_dtype dtype) {
    return dtype == GRAFT_F32 || dtype == GRAFT_F16 || dtype == GRAFT_U8;
}

/* Reads [H,W], [C,H,W] or [H,W,C], after any leading axes that can be 1. */
static bool read_shape(int32_t rank, const int64_t *shape, bool channels_last, image_shape *found) {
    for (int32_t axis = 0; axis < rank - 3; axis++) {
        if (shape[axis] != 1 && shape[axis] != ANY_SIZE)
            return false;
    }
    if (rank < 2)
        return false;
    const int64_t *end = shape + rank;
    if (rank == 2)
        *found = (image_shape){GREY, end[-2], end[-1], channels_last};
    else if (channels_last)
        *found = (image_shape){end[-1], end[-3], end[-2], true};
    else
        *found = (image_shape){end[-3], end[-2], end[-1], false};
    return found->channels == GREY || found->channels == RGB || found->channels == RGBA ||
           found->channels == ANY_SIZE;
}

static bool size_fits(const image_shape *layout, const image *picture) {
    return (layout->height == ANY_SIZE || (size_t)layout->height == picture->height) &&
           (layout->width == ANY_SIZE || (size_t)layout->width == picture->width);
}

/* Where the graph does not show it, channels come first, unless only the other reading names their
 * number or can take the picture at all. */
static bool choose_shape(const graft_port *port, const image *picture, image_shape *chosen) {
    if (port->channel_axis)
        return read_shape(port->rank, port->shape, port->channel_axis == LAST_AXIS, chosen);
    image_shape last;
    bool can_be_first = read_shape(port->rank, port->shape, false, chosen);
    if (!read_shape(port->rank, port->shape, true, &last) || last.channels == ANY_SIZE)
        return can_be_first;
    if (!can_be_first || chosen->channels == ANY_SIZE ||
        (size_fits(&last, picture) && !size_fits(chosen, picture)))
        *chosen = last;
    return true;
}

static bool find_input_layout(const image *picture, const graft_port *port, bool any_size,
                              image_layout *layout, graft_error *error) {
    image_shape chosen;
    shape_text shape = shape_format(port->rank, port->shape, port->symbols);
    if (!holds_pixels(port->dtype) || !choose_shape(port, picture, &chosen))
        return error_set(error, "expected %s %s, which is not %s; give a .npy file",
                         graft_dtype_name(port->dtype), shape.text, image_shapes);
    size_t width = chosen.width == ANY_SIZE ? picture->width : (size_t)chosen.width;
    size_t height = chosen.height == ANY_SIZE ? picture->height : (size_t)chosen.height;
    if (!any_size && !size_fits(&chosen, picture))
        return error_set(error,
                         "the image is %zux%zu, but shape %s takes %zux%zu; resize it first, or "
                         "give --tile %zu if the model makes a picture",
                         picture->width, picture->height, shape.text, width, height,
                         width > height ? width : height);
    size_t own_channels = colour_channels(picture->channels);
    *layout = (image_layout){chosen.channels == ANY_SIZE ? own_channels : (size_t)chosen.channels,
                             picture->height, picture->width, chosen.channels_last};
    return true;
}

static bool check_count(const number_list *list, const char *option, size_t channels,
                        graft_error *error) {
    return list->count <= 1 || list->count == channels ||
           error_set(error, "%s has %zu numbers, but the input's channels are %zu", option,
                     list->count, channels);
}

static ndarray type_for(const graft_port *port, const image_layout *layout) {
    ndarray type = {port->dtype, port->rank, .shape = {1, 1, 1, 1, 1, 1, 1, 1}};
    int64_t *end = type.shape + port->rank;
    bool channels_last = port->rank > 2 && layout->channels_last;
    end[-2 - channels_last] = (int64_t)layout->height;
    end[-1 - channels_last] = (int64_t)layout->width;
    if (port->rank > 2)
        end[channels_last ? -1 : -3] = (int64_t)layout->channels;
    return type;
}

bool pixels_describe(source_image *source, const graft_port *port, const pixel_scale *scale,
                     bool any_size, ndarray *type, graft_error *error) {
    const graft_port any_image = {sizeof any_image, port->name,
                                  port->dtype,      4,
                                  {1, -1, -1, -1},  .channel_axis = port->channel_axis};
    port = port->any_shape ? &any_image : port;
    if (!find_input_layout(&source->picture, port, any_size, &source->layout, error))
        return false;
    *type = type_for(port, &source->layout);
    return check_count(&scale->mean, "--mean", source->layout.channels, error) &&
           check_count(&scale->deviation, "--std", source->layout.channels, error);
}

/* Colours that have been spread lie between the levels of 8 bits. */
rgba_frame pixels_frame_for(const source_image *source) {
    const image *picture = &source->picture;
    return (rgba_frame){source->layout,
                        .depth = channels_have_alpha(picture->channels) ? 16 : picture->depth};
}

bool pixels_to_frame(source_image *source, bool bleed, rgba_frame *frame, graft_error *error) {
    image *picture = &source->picture, bled = {0};
    bool done = bleed && image_has_alpha_below(picture, 1)
                    ? image_bleed(picture, &bled, error) && frame_from_image(&bled, frame, error)
                    : frame_from_image(picture, frame, error);
    image_free(&bled);
    if (!channels_have_alpha(picture->channels)) {
        free(picture->samples);
        picture->samples = NULL;
    }
    source->is_converted = true;
    return done;
}

/* Alpha that is opaque throughout is no reason to refuse JPEG. */
static bool carries_alpha(const source_image *original, const image_layout *layout,
                          file_kind kind) {
    return original->picture.width && channels_have_alpha(original->picture.channels) &&
           original->layout.channels != RGBA && layout->channels != RGBA &&
           (kind_holds_alpha(kind) ||
            (kind == KIND_JPEG && image_has_alpha_below(&original->picture, IMAGE_WHITE)));
}

static bool read_output_shape(const pixel_output *output, bool likely_last, image_shape *found) {
    const ndarray *tensor = output->tensor;
    int64_t axis = output->port->channel_axis;
    return axis ? read_shape(tensor->rank, tensor->shape, axis == LAST_AXIS, found)
                : read_shape(tensor->rank, tensor->shape, likely_last, found) ||
                      read_shape(tensor->rank, tensor->shape, !likely_last, found);
}

bool pixels_find_layout(const pixel_output *output, const source_image *original,
                        image_layout *layout, image *picture, graft_error *error) {
    const ndarray *tensor = output->tensor;
    file_kind kind = output->kind;
    image_shape found;
    shape_text shape = shape_format(tensor->rank, tensor->shape, NULL);
    if (!holds_pixels(tensor->dtype) || tensor->count == 0 ||
        !read_output_shape(output, original->layout.channels_last, &found))
        return error_set(error, "%s %s is not %s; write a .npy file",
                         graft_dtype_name(tensor->dtype), shape.text, image_shapes);
    *layout = (image_layout){(size_t)found.channels, (size_t)found.height, (size_t)found.width,
                             found.channels_last};
    *picture = (image){
        .width = layout->width,
        .height = layout->height,
        .channels = layout->channels + carries_alpha(original, layout, kind),
        .depth = (kind == KIND_PNG || kind == KIND_Y4M) && original->picture.depth == 16 ? 16 : 8};
    if (layout->height * layout->width > IMAGE_MAX_PIXELS)
        return error_set(error, "%s is too large for an image; write a .npy file", shape.text);
    return true;
}
