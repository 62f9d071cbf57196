#include "graph/checkpoint.h"

#include "base/path.h"

#include <string.h>

typedef struct weights_file {
    struct weights_file *next;
    os_file file;
    safetensors contents;
    bool is_sound;
} weights_file;

static weights_file *add_file(checkpoint *weights, const char *name) {
    weights_file *added = NEW(weights->scratch, weights_file, 1);
    if (!added || !(added->contents.name = graft_region_string(weights->names, name)))
        return NULL;
    added->next = weights->files;
    return weights->files = added;
}

static bool cannot_open(const char *name, const os_cause *cause, fault *raised) {
    return RAISE(raised, GRAFT_IO_ERROR, "cannot open its weights %s: %s", name, cause->text);
}

static weights_file *open_file(checkpoint *weights, const char *name, const char *path,
                               fault *raised) {
    os_cause cause;
    weights_file *opened = add_file(weights, name);
    if (!opened ||
        !(graft_os_file_open(path, &opened->file, &cause) || cannot_open(name, &cause, raised)))
        return NULL;
    opened->contents.file = &opened->file;
    opened->contents.size = opened->file.bytes;
    return opened;
}

/* Leaves the result in `found`. `whose` says what kind of file the owner is. */
static bool locate(checkpoint *weights, const char *owner, const char *whose, const char *name,
                   fault *raised) {
    os_cause cause;
    if (!weights->found && !(weights->found = NEW(weights->scratch, path_search, 1)))
        return false;
    path_place place = graft_path_beside(owner, name, weights->found, &cause);
    if (place == PATH_MISSING)
        return cannot_open(weights->found->joined, &cause, raised);
    return place == PATH_INSIDE ||
           INVALID(raised, "its weights '%s' lie outside the %s folder", name, whose);
}

/* A graph may reach its index through another folder, which must not open that one to shards. */
static bool locate_shard(checkpoint *weights, const char *name, fault *raised) {
    const char *graph_path = weights->graph_path;
    if (!locate(weights, weights->name, "index's", name, raised))
        return false;
    if (!graph_path)
        return true;
    const char *slash = strrchr(graph_path, '/');
    const char *from_graph = graft_region_string(
        weights->scratch, weights->found->joined + (slash ? slash + 1 - graph_path : 0));
    return from_graph && locate(weights, graph_path, "graph's", from_graph, raised);
}

/* However many spellings its name has, a shard's header is read once. */
static weights_file *open_shard(checkpoint *weights, const char *name, fault *raised) {
    if (!locate_shard(weights, name, raised))
        return NULL;
    const char *real = weights->found->real;
    weights_file *shard = graft_map_get_name(&weights->shards_by_path, real);
    if (!shard) {
        shard = open_file(weights, weights->found->joined, real, raised);
        if (!shard || !(real = graft_region_string(weights->scratch, real)) ||
            !graft_map_add_name(&weights->shards_by_path, weights->scratch, real, shard))
            return NULL;
        shard->is_sound = graft_safetensors_open(&shard->contents, weights->scratch, raised);
    }
    return shard->is_sound && graft_map_add_name(&weights->shards, weights->scratch, name, shard)
               ? shard
               : NULL;
}

const safetensors *graft_checkpoint_file_of(checkpoint *weights, const char *tensor,
                                            fault *raised) {
    if (!weights->index)
        return &weights->files->contents;
    const char *name = graft_map_get_name(&weights->shard_names, tensor);
    const weights_file *shard = graft_map_get_name(&weights->shards, name);
    fault own = {.file = weights->name, .kind = "tensor", .name = tensor};
    if (!shard)
        shard = open_shard(weights, name, &own);
    if (shard && (graft_safetensors_has(&shard->contents, tensor) ||
                  INVALID(&own, "it is not in the shard %s", shard->contents.name)))
        return &shard->contents;
    *raised = own;
    return NULL;
}

static bool read_index(checkpoint *weights, const os_file *file, fault *raised) {
    static const json_rule rules[] = {
        {"*", 0, .built = SIZE_MAX}, {"weight_map", 1, .built = SIZE_MAX}, {0}};
    heap *memory = weights->scratch->heap;
    char *text = graft_json_read_file(file, memory, raised);
    if (text)
        weights->index = graft_json_parse(text, (size_t)file->bytes, rules, memory, raised);
    graft_heap_give(memory, text);
    if (!weights->index)
        return false;
    const cJSON *listed = cJSON_GetObjectItemCaseSensitive(weights->index, "weight_map");
    if (!cJSON_IsObject(listed))
        return INVALID(raised, "not a safetensors file, nor an index with a 'weight_map' object");
    for (const cJSON *later = listed->next; later; later = later->next)
        if (strcmp(later->string, listed->string) == 0)
            return INVALID(raised, "duplicate key 'weight_map'");
    for (const cJSON *item = listed->child; item; item = item->next) {
        graft_fault_about(raised, "tensor", item->string);
        if (!cJSON_IsString(item) || !item->valuestring[0])
            return INVALID(raised, "its entry must be the name of a shard");
        if (graft_map_get_name(&weights->shard_names, item->string))
            return INVALID(raised, "the name is a duplicate");
        if (!graft_map_add_name(&weights->shard_names, weights->scratch, item->string,
                                item->valuestring))
            return false;
    }
    return true;
}

/* By its contents, since a cache may name it by a hash. A safetensors file starts with a length
 * whose upper half is zero; text has no such run of zeros, even in UTF-16. */
static bool is_index(const safetensors *file) {
    unsigned char start[32] = {0};
    size_t known = file->size < sizeof start ? (size_t)file->size : sizeof start;
    os_cause ignored;
    if (!file->file)
        memcpy(start, file->bytes, known);
    else if (!graft_os_file_read(file->file, 0, start, known, &ignored))
        return false;
    for (size_t i = 0; i < known; i++)
        if (start[i] < ' ' && !strchr("\t\r\n", start[i]))
            return false;
    return memcmp(start + 4, "\0\0\0\0", 4) != 0 && !graft_mistaken_file(start, known);
}

static bool read_contents(checkpoint *weights, weights_file *opened, fault *raised) {
    if (!opened)
        return false;
    safetensors *file = &opened->contents;
    weights->name = file->name;
    if (!is_index(file)) {
        weights->tensors = &file->entries;
        return graft_safetensors_open(file, weights->scratch, raised);
    }
    fault own = {.file = file->name};
    if (file->file ? read_index(weights, file->file, &own)
                   : INVALID(&own, "not a safetensors file; give an index as 'weights_path'"))
        return true;
    *raised = own;
    return false;
}

bool graft_checkpoint_open(checkpoint *weights, const char *graph_path, const char *key,
                           const graft_graph_options *options, fault *raised) {
    weights->tensors = &weights->shard_names;
    if (options->weights) {
        weights_file *given = add_file(weights, key ? key : "weights");
        if (given)
            given->contents = (safetensors){.name = given->contents.name,
                                            .bytes = options->weights,
                                            .size = options->weights_size,
                                            .borrowed = options->borrow_weights};
        return read_contents(weights, given, raised);
    }
    const char *path = options->weights_path;
    if (path)
        return read_contents(weights, open_file(weights, path, path, raised), raised);
    if (!key)
        return true;
    if (!graph_path)
        return INVALID(raised, "it needs the weights '%s': pass them in graft_graph_options", key);
    weights->graph_path = graph_path;
    return locate(weights, graph_path, "graph's", key, raised) &&
           read_contents(weights,
                         open_file(weights, weights->found->joined, weights->found->real, raised),
                         raised);
}

void graft_checkpoint_close(checkpoint *weights) {
    cJSON_Delete(weights->index);
    for (weights_file *each = weights->files; each; each = each->next) {
        graft_safetensors_close(&each->contents);
        if (each->contents.file)
            graft_os_file_close(&each->file);
    }
}

/* The weight that a value is, or is made from by a few steps such as a transpose. Or NULL. */
static const graph_value *weight_behind(const graph_value *value) {
    enum { MOST_STEPS = 4 };
    for (int i = 0; i < MOST_STEPS && value && value->producer; i++)
        value = value->producer->input_count ? value->producer->inputs[0] : NULL;
    return value && value->file ? value : NULL;
}

void graft_name_weights(const graph_node *node, fault *raised) {
    const char *file = NULL;
    for (size_t i = 0; raised->status == GRAFT_INVALID && i < node->input_count; i++) {
        const graph_value *weight = weight_behind(node->inputs[i]);
        if (!weight)
            continue;
        const graft_tensor *type = weight->type;
        graft_append(raised->error.message, sizeof raised->error.message,
                     "; input %zu %s the tensor '%s', %s %s%s%s", i,
                     weight == node->inputs[i] ? "is" : "comes from", weight->name,
                     graft_dtype_name(type->dtype),
                     graft_shape_text(type->shape, (size_t)type->rank).text,
                     weight->file == file ? "" : ", of ", weight->file == file ? "" : weight->file);
        file = weight->file;
    }
}
