#include "pixels.h"

#include "../common/text.h"
#include "../formats/image_alpha.h"

#include <math.h>

enum { ALPHA_CHANNEL = 3, ANY_SIZE = -1, LAST_AXIS = -1 };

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

static bool find_input_layout(const image *picture, const graft_port *port, image_layout *layout,
                              graft_error *error) {
    image_shape chosen;
    shape_text shape = shape_format(port->rank, port->shape, port->symbols);
    if (!holds_pixels(port->dtype) || !choose_shape(port, picture, &chosen))
        return error_set(error, "expected %s %s, which is not %s; give a .npy file",
                         graft_dtype_name(port->dtype), shape.text, image_shapes);
    size_t width = chosen.width == ANY_SIZE ? picture->width : (size_t)chosen.width;
    size_t height = chosen.height == ANY_SIZE ? picture->height : (size_t)chosen.height;
    if (!size_fits(&chosen, picture))
        return error_set(error, "the image is %zux%zu, but shape %s takes %zux%zu; resize it first",
                         picture->width, picture->height, shape.text, width, height);
    size_t own_channels = colour_channels(picture->channels);
    *layout = (image_layout){chosen.channels == ANY_SIZE ? own_channels : (size_t)chosen.channels,
                             height, width, chosen.channels_last};
    return true;
}

static bool check_count(const number_list *list, const char *option, size_t channels,
                        graft_error *error) {
    return list->count <= 1 || list->count == channels ||
           error_set(error, "%s has %zu numbers, but the input's channels are %zu", option,
                     list->count, channels);
}

static bool create_tensor(const graft_port *port, const image_layout *layout, ndarray *tensor,
                          graft_error *error) {
    int64_t shape[GRAFT_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    int64_t *end = shape + port->rank;
    bool channels_last = port->rank > 2 && layout->channels_last;
    end[-2 - channels_last] = (int64_t)layout->height;
    end[-1 - channels_last] = (int64_t)layout->width;
    if (port->rank > 2)
        end[channels_last ? -1 : -3] = (int64_t)layout->channels;
    return ndarray_create(tensor, port->dtype, port->rank, shape, error);
}

bool pixels_to_tensor(const image *picture, const graft_port *port, const pixel_scale *scale,
                      ndarray *tensor, image_layout *layout, graft_error *error) {
    return find_input_layout(picture, port, layout, error) &&
           check_count(&scale->mean, "--mean", layout->channels, error) &&
           check_count(&scale->deviation, "--std", layout->channels, error) &&
           create_tensor(port, layout, tensor, error) &&
           frame_to_tensor(picture, layout, scale, tensor, error);
}

bool pixels_bleed(const source_image *original, const pixel_scale *scale, graft_error *error) {
    if (!image_has_alpha_below(&original->picture, 1))
        return true;
    image bled;
    bool done = image_bleed(&original->picture, &bled, error) &&
                frame_to_tensor(&bled, &original->layout, scale, original->tensor, error);
    image_free(&bled);
    return done;
}

/* Alpha that is opaque throughout is no reason to refuse JPEG. */
static bool carries_alpha(const source_image *original, const image_layout *layout,
                          file_kind kind) {
    return original->picture.samples && original->layout.channels != RGBA &&
           layout->channels != RGBA &&
           (kind != KIND_JPEG || image_has_alpha_below(&original->picture, IMAGE_WHITE));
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
    *picture = (image){.width = layout->width,
                       .height = layout->height,
                       .channels = layout->channels + carries_alpha(original, layout, kind),
                       .depth = kind == KIND_PNG && original->picture.depth == 16 ? 16 : 8};
    if (layout->height * layout->width > IMAGE_MAX_PIXELS)
        return error_set(error, "%s is too large for an image; write a .npy file", shape.text);
    return image_check_format(kind, picture, error);
}

/* Turns the frame's samples, in place, into those of `picture`, which has no more channels. */
static void take_frame(const image *frame, const image_layout *layout, const image *source,
                       image *picture) {
    uint16_t *next = picture->samples = frame->samples;
    for (size_t pixel = 0; pixel < frame->width * frame->height; pixel++) {
        for (size_t channel = 0; channel < layout->channels; channel++)
            *next++ = frame->samples[pixel * RGBA + channel];
        if (picture->channels > layout->channels)
            *next++ = (uint16_t)lround(IMAGE_WHITE * image_resized_alpha(source, picture,
                                                                         pixel % frame->width,
                                                                         pixel / frame->width));
    }
    for (uint16_t *sample = picture->samples; picture->depth == 8 && sample < next; sample++)
        *sample = BYTE_TO_SAMPLE * sample_to_byte(*sample);
}

/* Undoes pixels_bleed where pixels still correspond. Textures may keep data under zero alpha. */
static bool restore_hidden_colours(const source_image *original, image *picture,
                                   graft_error *error) {
    const image *source = &original->picture;
    size_t colours = colour_channels(picture->channels);
    if (!source->samples || source->width != picture->width || source->height != picture->height ||
        colours != colour_channels(original->layout.channels) || !image_has_alpha_below(picture, 1))
        return true;
    image_layout layout = {colours, source->height, source->width, true};
    pixel_scale as_samples = {.range = {{0, IMAGE_WHITE}, 2}};
    ndarray own;
    bool done = create_tensor(&(graft_port){.dtype = GRAFT_F32, .rank = 3}, &layout, &own, error) &&
                frame_to_tensor(source, &layout, &as_samples, &own, error);
    for (size_t pixel = 0; done && pixel < picture->width * picture->height; pixel++) {
        bool hidden = !image_alpha(source, pixel) && !image_alpha(picture, pixel);
        for (size_t channel = 0; hidden && channel < colours; channel++)
            picture->samples[pixel * picture->channels + channel] =
                (uint16_t)lround(ndarray_get(&own, pixel * colours + channel));
    }
    ndarray_free(&own);
    return done;
}

static void make_grey_if_colourless(image *picture) {
    size_t count = picture->width * picture->height * picture->channels;
    uint16_t *samples = picture->samples, *next = samples;
    for (size_t i = 0; i < count; i += picture->channels) {
        if (samples[i] != samples[i + 1] || samples[i] != samples[i + 2])
            return;
    }
    for (size_t i = 0; i < count; i += picture->channels) {
        *next++ = samples[i];
        if (picture->channels == RGBA)
            *next++ = samples[i + ALPHA_CHANNEL];
    }
    picture->channels -= RGB - GREY;
}

bool pixels_write(FILE *stream, const pixel_output *output, const pixel_scale *scale,
                  const source_image *original, graft_error *error) {
    image_layout layout = {0};
    image picture = {0};
    image frame = {0};
    bool done = pixels_find_layout(output, original, &layout, &picture, error) &&
                frame_from_tensor(output->tensor, &layout, scale, &frame, error);
    if (done) {
        picture.colour = original->picture.colour;
        take_frame(&frame, &layout, &original->picture, &picture);
        done = restore_hidden_colours(original, &picture, error);
    }
    if (done && original->tensor && original->picture.channels < RGB && picture.channels >= RGB)
        make_grey_if_colourless(&picture);
    done = done && image_write(stream, output->kind, &picture, error);
    image_free(&frame);
    return done;
}
