#include "frames.h"

#include "../common/system.h"
#include "../formats/image_alpha.h"
#include "../formats/image_codecs.h"

#include <stdlib.h>

static float for_channel(const number_list *list, size_t channel) {
    return (float)list->values[list->count == 1 ? 0 : channel];
}

void frame_bind(const rgba_frame *frame, const pixel_scale *scale, graft_binding *binding) {
    binding->pixels = frame->depth == 16 ? GRAFT_PIXELS_RGBA16 : GRAFT_PIXELS_RGBA8;
    binding->black = (float)scale->range.values[0];
    binding->white = (float)scale->range.values[1];
    binding->channel_axis = frame->layout.channels_last ? -1 : -3;
    for (size_t i = 0; i < frame->layout.channels; i++) {
        binding->mean[i] = for_channel(&scale->mean, i);
        binding->deviation[i] = for_channel(&scale->deviation, i);
    }
}

size_t frame_bytes(const rgba_frame *frame) {
    return frame->layout.width * frame->layout.height * RGBA * (size_t)(frame->depth / 8);
}

bool frame_allocate(rgba_frame *frame, graft_error *error) {
    if (frame->pixels)
        return true;
    frame->pixels = malloc(frame_bytes(frame));
    system_will_fill(frame->pixels, frame_bytes(frame));
    return frame->pixels || image_lacks_memory(error);
}

void frame_free(rgba_frame *frame) {
    free(frame->pixels);
    *frame = (rgba_frame){0};
}

/* Runs a graph that gives its input back, with one of its ports bound as a frame. The model's own
 * ports stay tensors, so that verify can compare them and bench times the model alone. */
static bool convert(const rgba_frame *frame, const ndarray *tensor, const pixel_scale *scale,
                    bool to_frame, graft_error *error) {
    const image_layout *layout = &frame->layout;
    size_t sizes[] = {layout->channels, layout->height, layout->width, layout->channels};
    const size_t *shape = sizes + layout->channels_last;
    char json[256];
    int length = snprintf(json, sizeof json,
                          "{\"graft\": 1, \"nodes\": [], \"outputs\": [\"image\"], \"inputs\": "
                          "[{\"name\": \"image\", \"dtype\": \"%s\", \"shape\": [%zu, %zu, %zu]}]}",
                          graft_dtype_name(tensor->dtype), shape[0], shape[1], shape[2]);
    graft_binding binding = {.size = sizeof binding, .output = to_frame};
    frame_bind(frame, scale, &binding);
    graft_executor_options wanted = {
        .size = sizeof wanted, .bindings = &binding, .binding_count = 1};
    /* A runtime of its own, since --memory-limit is for the model. */
    graft_runtime_options unlimited = {.size = sizeof unlimited, .threads = 1};
    graft_output buffers[] = {{.data = frame->pixels, .bytes = frame_bytes(frame)},
                              {.data = tensor->data, .bytes = tensor->bytes}};
    graft_input from = {.data = buffers[to_frame].data, .bytes = buffers[to_frame].bytes};

    graft_runtime *runtime = NULL;
    graft_graph *graph = NULL;
    graft_executor *executor = NULL;
    bool done = !graft_runtime_create(&unlimited, &runtime, error) &&
                !graft_graph_load_memory(runtime, json, (size_t)length, NULL, &graph, error) &&
                !graft_executor_create(graph, &wanted, &executor, error) &&
                !graft_run(executor, &from, 1, &buffers[!to_frame], 1, error);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    return done;
}

bool frame_from_image(const image *picture, rgba_frame *frame, graft_error *error) {
    if (!frame_allocate(frame, error))
        return false;
    const image from = *picture;
    const rgba_frame to = *frame;
    size_t step = from.channels >= RGB;
    for (size_t pixel = 0; pixel < from.width * from.height; pixel++) {
        const uint16_t *own = from.samples + pixel * from.channels;
        row_set_sample(to.pixels, to.depth, pixel * RGBA, own[0]);
        row_set_sample(to.pixels, to.depth, pixel * RGBA + 1, own[step]);
        row_set_sample(to.pixels, to.depth, pixel * RGBA + 2, own[2 * step]);
        row_set_sample(to.pixels, to.depth, pixel * RGBA + 3, image_alpha(&from, pixel));
    }
    return true;
}

bool frame_to_tensor(const rgba_frame *frame, const pixel_scale *scale, ndarray *tensor,
                     graft_error *error) {
    return convert(frame, tensor, scale, false, error);
}

bool frame_from_tensor(const ndarray *tensor, const pixel_scale *scale, rgba_frame *frame,
                       graft_error *error) {
    return frame_allocate(frame, error) && convert(frame, tensor, scale, true, error);
}
