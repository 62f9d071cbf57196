#include "frames.h"

#include "../formats/image_alpha.h"

static float for_channel(const number_list *list, size_t channel) {
    return (float)list->values[list->count == 1 ? 0 : channel];
}

static graft_binding bind_frame(const image_layout *layout, const pixel_scale *scale, bool output) {
    graft_binding binding = {.size = sizeof binding,
                             .output = output,
                             .pixels = GRAFT_PIXELS_RGBA16,
                             .black = (float)scale->range.values[0],
                             .white = (float)scale->range.values[1],
                             .channel_axis = layout->channels_last ? -1 : -3};
    for (size_t i = 0; i < layout->channels; i++) {
        binding.mean[i] = for_channel(&scale->mean, i);
        binding.deviation[i] = for_channel(&scale->deviation, i);
    }
    return binding;
}

/* Runs a graph that gives its input back, with one of its ports bound as a frame. The model's own
 * ports stay tensors, so that verify can compare them and bench times the model alone. */
static bool convert(const image *frame, const ndarray *tensor, const image_layout *layout,
                    const pixel_scale *scale, bool to_frame, graft_error *error) {
    size_t sizes[] = {layout->channels, layout->height, layout->width, layout->channels};
    const size_t *shape = sizes + layout->channels_last;
    char json[256];
    int length = snprintf(json, sizeof json,
                          "{\"graft\": 1, \"nodes\": [], \"outputs\": [\"image\"], \"inputs\": "
                          "[{\"name\": \"image\", \"dtype\": \"%s\", \"shape\": [%zu, %zu, %zu]}]}",
                          graft_dtype_name(tensor->dtype), shape[0], shape[1], shape[2]);
    graft_binding binding = bind_frame(layout, scale, to_frame);
    graft_executor_options wanted = {
        .size = sizeof wanted, .bindings = &binding, .binding_count = 1};
    /* A runtime of its own, since --memory-limit is for the model. */
    graft_runtime_options unlimited = {.size = sizeof unlimited, .threads = 1};
    graft_output buffers[] = {
        {.data = frame->samples,
         .bytes = frame->width * frame->height * RGBA * sizeof *frame->samples},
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

bool frame_to_tensor(const image *picture, const image_layout *layout, const pixel_scale *scale,
                     ndarray *tensor, graft_error *error) {
    if (picture->channels == RGBA)
        return convert(picture, tensor, layout, scale, false, error);
    image frame = {picture->width, picture->height, .channels = RGBA};
    if (!image_allocate(&frame, error))
        return false;
    uint16_t *next = frame.samples;
    for (size_t pixel = 0; pixel < frame.width * frame.height; pixel++) {
        for (size_t channel = 0; channel < RGB; channel++)
            *next++ =
                picture
                    ->samples[pixel * picture->channels + (picture->channels < RGB ? 0 : channel)];
        *next++ = image_alpha(picture, pixel);
    }
    bool done = convert(&frame, tensor, layout, scale, false, error);
    image_free(&frame);
    return done;
}

bool frame_from_tensor(const ndarray *tensor, const image_layout *layout, const pixel_scale *scale,
                       image *picture, graft_error *error) {
    *picture = (image){layout->width, layout->height, RGBA, .depth = 16};
    return image_allocate(picture, error) && convert(picture, tensor, layout, scale, true, error);
}
