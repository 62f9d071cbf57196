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

static bool decode_npy(const unsigned char *bytes, size_t size, const graft_port *port,
                       ndarray *tensor, graft_error *error) {
    if (!npy_decode(bytes, size, port->dtype, tensor, error))
        return false;
    /* A scalar and a list of one are the same thing to whoever saved them. */
    if (!port->any_shape && tensor->count == 1 && tensor->rank + port->rank == 1 &&
        port->shape[0] <= 1) {
        tensor->rank = port->rank;
        tensor->shape[0] = 1;
    }
    return check_shape(port, tensor->rank, tensor->shape, error);
}

/* `original` is NULL for all but the first image. */
static bool decode_image(const unsigned char *bytes, size_t size, const graft_port *port,
                         const options *given, ndarray *tensor, source_image *original,
                         graft_error *error) {
    source_image read = {.tensor = tensor};
    const graft_port any_image = {sizeof any_image, port->name,
                                  port->dtype,      4,
                                  {1, -1, -1, -1},  .channel_axis = port->channel_axis};
    port = port->any_shape ? &any_image : port;
    bool done =
        image_decode(bytes, size, &read.picture, error) &&
        pixels_to_tensor(&read.picture, port, &given->input_scale, tensor, &read.layout, error);
    if (!channels_have_alpha(read.picture.channels)) {
        free(read.picture.samples);
        read.picture.samples = NULL;
    }
    if (done && original)
        *original = read;
    else
        image_free(&read.picture);
    return done;
}

static bool is_tensor_or_image(const unsigned char *start, size_t size) {
    return kind_is_input(sniff(start, size).kind);
}

/* Sets `*original` to NULL once an image has filled it. */
static int read_input(const char *path, const graft_port *port, const options *given,
                      ndarray *tensor, source_image **original) {
    file_view file;
    graft_error error;
    if (!file_view_open(path, is_tensor_or_image, &file, &error))
        return complain(EXIT_BAD_INPUT, "%s", error.message);
    file_type type = sniff(file.bytes, file.size);
    bool done;
    if (type.kind == KIND_NPY) {
        done = decode_npy(file.bytes, file.size, port, tensor, &error);
    } else if (kind_is_image(type.kind)) {
        done = decode_image(file.bytes, file.size, port, given, tensor, *original, &error);
        *original = NULL;
    } else {
        done = sniff_refuse(&type, "a .npy, PNG, JPEG or WebP file", &error);
    }
    file_view_close(&file);
    return done ? EXIT_DONE
                : complain(EXIT_BAD_INPUT, "%s: input '%s': %s", path, port->name, error.message);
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

static int gather(session *active, bool need_files, const char *const *files,
                  const char *const *shapes) {
    const graft_graph *graph = active->loaded.graph;
    ndarray *tensors = active->inputs;
    source_image *original = &active->original;
    size_t count = graft_graph_input_count(graph);
    for (size_t i = 0; i < count; i++) {
        graft_port port = *graft_graph_input(graph, i);
        graft_error error;
        if (shapes[i] && !apply_shape(&port, shapes[i], &error))
            return complain(EXIT_BAD_INPUT, "--shape %s: input '%s': %s", shapes[i], port.name,
                            error.message);
        if (!files[i] && !active->input_states[i] && (need_files || port.decides_shape))
            return refuse_missing(&port);
        if (!files[i] && port.any_shape)
            return complain(EXIT_BAD_INPUT, "input '%s' declares no shape: give --shape or --in",
                            port.name);
        tensors[i] = (ndarray){.dtype = port.dtype, .rank = port.rank};
        memcpy(tensors[i].shape, port.shape, sizeof port.shape);
        if (files[i] && read_input(files[i], &port, active->given, &tensors[i], &original))
            return EXIT_BAD_INPUT;
    }
    for (size_t i = 0; i < count; i++)
        bind_symbols(active, i);
    return EXIT_DONE;
}

int inputs_gather(session *active, bool need_files) {
    const graft_graph *graph = active->loaded.graph;
    const options *given = active->given;
    size_t count = active->input_count;
    const char **files = calloc(2 * count + 1, sizeof *files);
    if (!files)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    const char **shapes = files + count;
    int outcome =
        ports_assign(graph, graft_graph_input, "--in", &given->inputs, active->input_states, files);
    if (!outcome)
        outcome = ports_assign(graph, graft_graph_input, "--shape", &given->shapes,
                               active->input_states, shapes);
    if (!outcome)
        outcome = gather(active, need_files, files, shapes);
    free(files);
    return outcome;
}
