#include "inputs.h"

#include "../common/files.h"
#include "../common/text.h"
#include "../formats/npy.h"
#include "../formats/sniff.h"
#include "ports.h"

#include <stdlib.h>
#include <string.h>

/* For a symbol that nothing binds. Networks for sound reach over thousands of samples. */
enum { ASSUMED_BATCH = 1, ASSUMED_SIZE = 64, ASSUMED_SAMPLES = 16384 };

static bool check_shape(const graft_port *port, int32_t rank, const int64_t *shape,
                        graft_error *error) {
    bool fits = rank == port->rank;
    for (int32_t axis = 0; fits && axis < rank; axis++)
        fits = port->shape[axis] < 0 || port->shape[axis] == shape[axis];
    shape_text wanted = shape_format(port->rank, port->shape, port->symbols);
    shape_text found = shape_format(rank, shape, NULL);
    return fits || port->any_shape ||
           error_set(error, "expected shape %s, but got %s", wanted.text, found.text);
}

/* Narrows the port to the shape that `text` gives. */
static bool apply_shape(graft_port *port, const char *text, graft_error *error) {
    int64_t shape[GRAFT_MAX_RANK];
    int32_t rank = 0;
    if (!shape_parse(text, false, &rank, shape, error) || !check_shape(port, rank, shape, error))
        return false;
    port->any_shape = false;
    port->rank = rank;
    memcpy(port->shape, shape, sizeof shape);
    return true;
}

/* With `any_size`, the tiles judge the shape. */
static bool decode_npy(const unsigned char *bytes, size_t size, const graft_port *port,
                       bool any_size, ndarray *tensor, graft_error *error) {
    if (!npy_decode(bytes, size, port->dtype, tensor, error))
        return false;
    /* A scalar and a list of one are the same thing to whoever saved them. */
    if (!port->any_shape && tensor->count == 1 && tensor->rank + port->rank == 1 &&
        port->shape[0] <= 1) {
        tensor->rank = port->rank;
        tensor->shape[0] = 1;
    }
    return (any_size && port->rank > 1 && tensor->rank == port->rank) ||
           check_shape(port, tensor->rank, tensor->shape, error);
}

static bool is_tensor_or_image(const unsigned char *start, size_t size) {
    return kind_is_input(sniff(start, size).kind);
}

static bool convert_picture(session *active, size_t index, bool bleed, graft_error *error) {
    source_image *source = &active->pictures[index];
    if (active->input_frames[index].depth)
        return pixels_to_frame(source, bleed, &active->input_frames[index], error);
    ndarray *tensor = &active->inputs[index];
    rgba_frame frame = pixels_frame_for(source);
    bool done = pixels_to_frame(source, bleed, &frame, error) &&
                (tensor->data ||
                 ndarray_create(tensor, tensor->dtype, tensor->rank, tensor->shape, error)) &&
                frame_to_tensor(&frame, &active->given->input_scale, tensor, error);
    frame_free(&frame);
    return done;
}

static int refuse_input(const session *active, size_t index, const graft_error *error) {
    return complain(EXIT_BAD_INPUT, "%s: input '%s': %s", active->files[index],
                    graft_graph_input(active->loaded.graph, index)->name, error->message);
}

static int describe_picture(session *active, size_t index, const graft_port *port) {
    const options *given = active->given;
    graft_error error;
    bool done = pixels_describe(&active->pictures[index], port, &given->input_scale,
                                options_ask_for_tiles(given), &active->inputs[index], &error) &&
                (!port->decides_shape || convert_picture(active, index, false, &error));
    return done ? EXIT_DONE : refuse_input(active, index, &error);
}

static int read_input(session *active, size_t index, const graft_port *port) {
    file_view file;
    graft_error error;
    if (!file_view_open(active->files[index], is_tensor_or_image, &file, &error))
        return complain(EXIT_BAD_INPUT, "%s", error.message);
    file_type type = sniff(file.bytes, file.size);
    bool done;
    if (type.kind == KIND_NPY)
        done = decode_npy(file.bytes, file.size, port, options_ask_for_tiles(active->given),
                          &active->inputs[index], &error);
    else if (kind_is_image(type.kind))
        done = image_decode(file.bytes, file.size, &active->pictures[index].picture, &error);
    else
        done = sniff_refuse(&type, "a .npy, PNG, JPEG or WebP file", &error);
    file_view_close(&file);
    if (done)
        return EXIT_DONE;
    ndarray_free(&active->inputs[index]);
    return refuse_input(active, index, &error);
}

static int refuse_missing(const graft_port *port) {
    shape_text shape = shape_format(port->rank, port->shape, port->symbols);
    return complain(EXIT_BAD_INPUT, "input '%s' (%s %s) needs a file%s: give --in %s=FILE",
                    port->name, graft_dtype_name(port->dtype), shape.text,
                    port->decides_shape ? ", since its values decide a shape" : "", port->name);
}

/* The size that any input has for the symbol, or -1. */
static int64_t size_of_symbol(const graft_graph *graph, const ndarray *tensors,
                              const char *symbol) {
    const graft_port *port = NULL;
    for (size_t i = 0; symbol && (port = graft_graph_input(graph, i)); i++) {
        for (int32_t axis = 0; axis < port->rank; axis++) {
            if (tensors[i].shape[axis] >= 0 && port->symbols[axis] &&
                strcmp(port->symbols[axis], symbol) == 0)
                return tensors[i].shape[axis];
        }
    }
    return -1;
}

/* That of the first input that is not state and has a symbol for one. */
static int64_t batch_size(const session *active) {
    for (size_t i = 0; i < active->input_count; i++) {
        const graft_port *port = graft_graph_input(active->loaded.graph, i);
        if (!active->input_states[i] && port->rank > 1 && port->shape[0] < 0 &&
            active->inputs[i].shape[0] >= 0)
            return active->inputs[i].shape[0];
    }
    return ASSUMED_BATCH;
}

/* State has the same size in every run, so an axis that it leaves open is the batch. */
static void bind_symbols(const session *active, size_t index) {
    const graft_graph *graph = active->loaded.graph;
    ndarray *tensors = active->inputs;
    const graft_port *port = graft_graph_input(graph, index);
    int64_t *shape = tensors[index].shape;
    bool assumed = false;
    for (int32_t axis = 0; axis < port->rank; axis++) {
        if (shape[axis] < 0)
            shape[axis] = size_of_symbol(graph, tensors, port->symbols[axis]);
        if (shape[axis] < 0) {
            bool is_sound = port->rank == 3 && axis == 2 && shape[1] <= 2;
            shape[axis] = active->input_states[index]   ? batch_size(active)
                          : axis == 0 && port->rank > 1 ? ASSUMED_BATCH
                          : is_sound                    ? ASSUMED_SAMPLES
                                                        : ASSUMED_SIZE;
            assumed = true;
        }
    }
    shape_text declared = shape_format(port->rank, port->shape, port->symbols);
    shape_text bound = shape_format(port->rank, shape, NULL);
    if (assumed)
        complain(EXIT_DONE, "input '%s' is %s; taking %s (--shape or --in gives another size)",
                 port->name, declared.text, bound.text);
}

int inputs_port(const session *active, size_t index, graft_port *port) {
    const char *shape = active->shapes[index];
    graft_error error;
    *port = *graft_graph_input(active->loaded.graph, index);
    return !shape || apply_shape(port, shape, &error)
               ? EXIT_DONE
               : complain(EXIT_BAD_INPUT, "--shape %s: input '%s': %s", shape, port->name,
                          error.message);
}

static int read_port(session *active, size_t index, bool need_files) {
    const char *file = active->files[index];
    const image *picture = &active->pictures[index].picture;
    graft_port port;
    if (inputs_port(active, index, &port))
        return EXIT_BAD_INPUT;
    if (!file && !active->input_states[index] && (need_files || port.decides_shape))
        return refuse_missing(&port);
    if (!file && port.any_shape)
        return complain(EXIT_BAD_INPUT, "input '%s' declares no shape: give --shape or --in",
                        port.name);
    active->inputs[index] = (ndarray){.dtype = port.dtype, .rank = port.rank};
    memcpy(active->inputs[index].shape, port.shape, sizeof port.shape);
    if (file && !picture->width && read_input(active, index, &port))
        return EXIT_BAD_INPUT;
    return picture->width ? describe_picture(active, index, &port) : EXIT_DONE;
}

int inputs_read(session *active, bool need_files) {
    for (size_t i = 0; i < active->input_count; i++) {
        if (!active->inputs[i].data && read_port(active, i, need_files))
            return EXIT_BAD_INPUT;
    }
    for (size_t i = 0; i < active->input_count; i++)
        bind_symbols(active, i);
    return EXIT_DONE;
}

int inputs_convert(session *active, bool bleed) {
    for (size_t i = 0; i < active->input_count; i++) {
        const source_image *source = &active->pictures[i];
        graft_error error;
        if (source->picture.width && !source->is_converted &&
            !convert_picture(active, i, bleed && source == session_original(active), &error))
            return refuse_input(active, i, &error);
    }
    return EXIT_DONE;
}

void inputs_forget(session *active) {
    for (size_t i = 0; i < active->input_count; i++) {
        if (!active->files[i] || active->pictures[i].picture.width)
            ndarray_free(&active->inputs[i]);
        image_free(&active->pictures[i].picture);
        active->pictures[i] = (source_image){0};
    }
}

int inputs_assign(session *active) {
    const graft_graph *graph = active->loaded.graph;
    const options *given = active->given;
    int outcome = ports_assign(graph, graft_graph_input, "--in", &given->inputs,
                               active->input_states, active->files);
    return outcome ? outcome
                   : ports_assign(graph, graft_graph_input, "--shape", &given->shapes,
                                  active->input_states, active->shapes);
}
