#include "pixels.h"

#include "../common/text.h"
#include "../formats/image_alpha.h"

#include <math.h>
#include <stdlib.h>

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

static size_t element_index(const image_layout *layout, size_t pixel, size_t channel) {
    return layout->channels_last ? pixel * layout->channels + channel
                                 : channel * layout->height * layout->width + pixel;
}

/* From 0 to 1. Grey is weighted as in ITU-R BT.601. */
static double sample(const image *picture, size_t pixel, size_t channel, size_t channels) {
    const uint16_t *own = picture->samples + pixel * picture->channels;
    double value;
    if (channel == ALPHA_CHANNEL)
        value = image_alpha(picture, pixel);
    else if (picture->channels < RGB)
        value = own[0];
    else if (channels == GREY)
        value = 0.299 * own[0] + 0.587 * own[1] + 0.114 * own[2];
    else
        value = own[channel];
    return value / IMAGE_WHITE;
}

static number_list range_for(const pixel_scale *scale, graft_dtype dtype) {
    return scale->range.count ? scale->range
                              : (number_list){{0, dtype == GRAFT_U8 ? UINT8_MAX : 1}, 2};
}

static double for_channel(const number_list *list, size_t channel, double otherwise) {
    return list->count ? list->values[list->count == 1 ? 0 : channel] : otherwise;
}

static bool check_count(const number_list *list, const char *option, size_t channels,
                        graft_error *error) {
    return list->count <= 1 || list->count == channels ||
           error_set(error, "%s has %zu numbers, but the input's channels are %zu", option,
                     list->count, channels);
}

/* Rounded and clamped; NaN becomes 0. */
static uint16_t to_level(double value, uint16_t highest) {
    return value >= highest ? highest : value > 0 ? (uint16_t)lround(value) : 0;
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

static void fill_tensor(const image *picture, const image_layout *layout, const pixel_scale *scale,
                        ndarray *tensor) {
    number_list range = range_for(scale, tensor->dtype);
    double span = range.values[1] - range.values[0];
    for (size_t channel = 0; channel < layout->channels; channel++) {
        double offset = range.values[0] - for_channel(&scale->mean, channel, 0);
        double deviation = for_channel(&scale->deviation, channel, 1);
        for (size_t pixel = 0; pixel < layout->height * layout->width; pixel++) {
            double value =
                (sample(picture, pixel, channel, layout->channels) * span + offset) / deviation;
            ndarray_set(tensor, element_index(layout, pixel, channel),
                        tensor->dtype == GRAFT_U8 ? to_level(value, UINT8_MAX) : value);
        }
    }
}

bool pixels_to_tensor(const image *picture, const graft_port *port, const pixel_scale *scale,
                      ndarray *tensor, image_layout *layout, graft_error *error) {
    if (!find_input_layout(picture, port, layout, error) ||
        !check_count(&scale->mean, "--mean", layout->channels, error) ||
        !check_count(&scale->deviation, "--std", layout->channels, error) ||
        !create_tensor(port, layout, tensor, error))
        return false;
    fill_tensor(picture, layout, scale, tensor);
    return true;
}

bool pixels_bleed(const source_image *original, const pixel_scale *scale, graft_error *error) {
    if (!image_has_alpha_below(&original->picture, 1))
        return true;
    image bled;
    bool done = image_bleed(&original->picture, &bled, error);
    if (done)
        fill_tensor(&bled, &original->layout, scale, original->tensor);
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

static void fill_picture(const ndarray *tensor, const image_layout *layout,
                         const pixel_scale *scale, const image *source, image *picture) {
    number_list range = range_for(scale, tensor->dtype);
    uint16_t highest = picture->depth == 16 ? IMAGE_WHITE : UINT8_MAX;
    uint16_t step = IMAGE_WHITE / highest;
    double gain = highest / (range.values[1] - range.values[0]);
    uint16_t *next = picture->samples;
    for (size_t y = 0; y < layout->height; y++) {
        for (size_t x = 0; x < layout->width; x++) {
            for (size_t channel = 0; channel < layout->channels; channel++) {
                double value =
                    ndarray_get(tensor, element_index(layout, y * layout->width + x, channel));
                *next++ = step * to_level((value - range.values[0]) * gain, highest);
            }
            if (picture->channels > layout->channels)
                *next++ =
                    step * to_level(image_resized_alpha(source, picture, x, y) * highest, highest);
        }
    }
}

/* Undoes pixels_bleed where pixels still correspond. Textures may keep data under zero alpha. */
static void restore_hidden_colours(const source_image *original, image *picture) {
    const image *source = &original->picture;
    size_t colours = colour_channels(picture->channels);
    if (!source->samples || source->width != picture->width || source->height != picture->height ||
        colours != colour_channels(original->layout.channels))
        return;
    for (size_t pixel = 0; pixel < picture->width * picture->height; pixel++) {
        bool hidden = !image_alpha(source, pixel) && !image_alpha(picture, pixel);
        for (size_t channel = 0; hidden && channel < colours; channel++)
            picture->samples[pixel * picture->channels + channel] =
                to_level(sample(source, pixel, channel, colours) * IMAGE_WHITE, IMAGE_WHITE);
    }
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
    if (!pixels_find_layout(output, original, &layout, &picture, error) ||
        !image_allocate(&picture, error))
        return false;
    picture.colour = original->picture.colour;
    fill_picture(output->tensor, &layout, scale, &original->picture, &picture);
    restore_hidden_colours(original, &picture);
    if (original->tensor && original->picture.channels < RGB && picture.channels >= RGB)
        make_grey_if_colourless(&picture);
    bool written = image_write(stream, output->kind, &picture, error);
    free(picture.samples);
    return written;
}
