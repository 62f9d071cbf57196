#define _GNU_SOURCE
#include "writer.h"

#include "support/support.h"

#include <ftw.h>
#include <graft/half.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void add_varint(onnx_text *message, uint64_t value) {
    do {
        uint8_t byte = (uint8_t)((value & 0x7f) | (value > 0x7f ? 0x80 : 0));
        onnx_text_add(message, &byte, 1);
        value >>= 7;
    } while (value);
}

static void add_integer(onnx_text *message, unsigned number, int64_t value) {
    add_varint(message, number << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
    add_varint(message, (uint64_t)value);
}

static void add_float(onnx_text *message, unsigned number, float value) {
    add_varint(message, number << 3 | PROTOBUF_C_WIRE_TYPE_32BIT);
    onnx_text_add(message, &value, sizeof value);
}

void writer_field(onnx_text *message, unsigned number, const void *bytes, size_t size) {
    add_varint(message, number << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    add_varint(message, size);
    onnx_text_add(message, size ? bytes : "", size);
}

static void add_string(onnx_text *message, unsigned number, const char *string) {
    writer_field(message, number, string, strcmp(string, "_") == 0 ? 0 : strlen(string));
}

/* Frees `part`. */
static void add_part(onnx_text *message, unsigned number, onnx_text part) {
    writer_field(message, number, part.data, part.size);
    free(part.data);
}

static onnx_text wrapped(unsigned number, onnx_text part) {
    onnx_text message = plain_text();
    add_part(&message, number, part);
    return message;
}

static char *next_word(char **rest, const char *separators) {
    char *word = strsep(rest, separators);
    while (word && !*word)
        word = strsep(rest, separators);
    return word;
}

static char *copy_of(onnx_job *job, const char *string) {
    return (char *)onnx_format(job, "%s", string);
}

static onnx_type type_named(const char *literal) {
    static const char *const names[] = {"",     "f32", "u8",  "i8",  "u16", "i16", "i32", "i64", "",
                                        "bool", "f16", "f64", "u32", "u64", "",    "",    "bf16"};
    for (size_t i = 1; i < ONNX_COUNT(names); i++)
        if (*names[i] && strncmp(literal, names[i], strlen(names[i])) == 0 &&
            literal[strlen(names[i])] == '[')
            return (onnx_type)i;
    return ONNX_UNKNOWN;
}

static uint64_t bits_of(onnx_type type, const char *element, size_t index, double divisor) {
    double number = element ? strtod(element, NULL) : ((double)(index * 7 % 11) - 3) / divisor;
    union {
        uint64_t bits;
        float f32;
        double f64;
    } as = {.f64 = number};
    if (type == ONNX_F64)
        return as.bits;
    as.f32 = (float)number;
    if (type == ONNX_F16)
        return graft_f32_to_f16(as.f32);
    if (onnx_type_of(type)->is_float)
        return as.bits >> (type == ONNX_BF16 ? 16 : 0);
    return (uint64_t)(element ? strtoll(element, NULL, 10) : (int64_t)number);
}

static char *sizes_of(onnx_job *job, const char *literal) {
    char *rest = copy_of(job, strchr(literal, '[') + 1);
    return strsep(&rest, "]");
}

const onnx_tensor *writer_tensor(onnx_job *job, const char *literal) {
    onnx_tensor *tensor = onnx_allocate(job, 1, sizeof *tensor);
    int64_t *shape = onnx_allocate(job, strlen(literal), sizeof *shape);
    *tensor = (onnx_tensor){.type = type_named(literal), .shape = shape, .count = 1};
    char *rest = sizes_of(job, literal);
    for (char *size; (size = next_word(&rest, ","));) {
        shape[tensor->rank] = strtoll(strchr(size, ':') ? strchr(size, ':') + 1 : size, NULL, 10);
        tensor->count *= (size_t)shape[tensor->rank++];
    }
    rest = strchr(literal, '=') ? copy_of(job, strchr(literal, '=') + 1) : NULL;
    if (rest) {
        tensor->count = *rest != '\0';
        for (const char *c = rest; *c; c++)
            tensor->count += *c == ',';
    }
    double divisor = strstr(literal, "]/") ? strtod(strstr(literal, "]/") + 2, NULL) : 1;
    size_t size = onnx_type_of(tensor->type)->size;
    uint8_t *data = onnx_allocate(job, tensor->count, size);
    for (size_t i = 0; i < tensor->count; i++) {
        uint64_t bits = bits_of(tensor->type, next_word(&rest, ","), i, divisor);
        memcpy(data + i * size, &bits, size);
    }
    tensor->data = data;
    tensor->bytes = tensor->count * size;
    return tensor;
}

static void add_external(onnx_text *message, char *place) {
    static const char *const keys[] = {"location", "offset", "length"};
    for (size_t i = 0; i < ONNX_COUNT(keys) && place; i++) {
        onnx_text entry = plain_text();
        add_string(&entry, 1, keys[i]);
        add_string(&entry, 2, strsep(&place, ","));
        add_part(message, 13, entry);
    }
    add_integer(message, 14, 1);
}

static void add_typed(onnx_text *message, const onnx_tensor *tensor, bool packed) {
    unsigned number = tensor->type == ONNX_I64 ? 7 : 5;
    onnx_text list = plain_text();
    for (size_t i = 0; i < tensor->count; i++) {
        if (tensor->type == ONNX_F32 && packed)
            onnx_text_add(&list, tensor->data + i * sizeof(float), sizeof(float));
        else if (tensor->type == ONNX_F32)
            add_float(message, 4, onnx_tensor_float(tensor, i));
        else if (packed)
            add_varint(&list, (uint64_t)onnx_tensor_integer(tensor, i));
        else
            add_integer(message, number, onnx_tensor_integer(tensor, i));
    }
    if (packed)
        add_part(message, tensor->type == ONNX_F32 ? 4 : number, list);
}

static onnx_text tensor_message(onnx_job *job, const char *literal, char *storage) {
    const onnx_tensor *tensor = writer_tensor(job, literal);
    onnx_text message = plain_text();
    for (size_t axis = 0; axis < tensor->rank; axis++)
        add_integer(&message, 1, tensor->shape[axis]);
    add_integer(&message, 2, tensor->type);
    if (!storage)
        writer_field(&message, 9, tensor->data, tensor->bytes);
    else if (strchr(storage, '='))
        add_external(&message, strchr(storage, '=') + 1);
    else
        add_typed(&message, tensor, strcmp(storage, "typed") == 0);
    return message;
}

static onnx_text input_message(model_run *run, const char *name, const char *literal,
                               bool shapeless) {
    onnx_text shape = plain_text();
    char *rest = sizes_of(&run->job, literal);
    for (char *size; (size = next_word(&rest, ","));) {
        onnx_text dimension = plain_text();
        if (strchr(size, ':'))
            add_string(&dimension, 2, strsep(&size, ":"));
        else
            add_integer(&dimension, 1, strtoll(size, NULL, 10));
        add_part(&shape, 1, dimension);
    }
    onnx_text type = wrapped(shapeless ? 15 : 2, shape); /* no reader knows 15 */
    add_integer(&type, 1, type_named(literal));
    onnx_text info = wrapped(2, wrapped(1, type));
    add_string(&info, 1, name);
    run->inputs[run->input_count++] = writer_tensor(&run->job, literal);
    return info;
}

static onnx_text attribute_message(onnx_job *job, char *value) {
    onnx_text message = plain_text();
    add_string(&message, 1, strsep(&value, "="));
    if (*value == '@') {
        add_string(&message, 21, value + 1);
        return message;
    }
    bool list = *value == '[';
    bool floats = strchr(value, '.') != NULL;
    unsigned number = (list ? 7U : 2U) + !floats;
    if (type_named(value)) {
        number = 5;
        add_part(&message, number, tensor_message(job, value, NULL));
    } else if (list && value[1] >= 'A' && value[1] <= 'Z') {
        number = 9;
        for (char *item; (item = next_word(&value, "[,]"));)
            add_string(&message, number, item);
    } else if (!list && *value > '9') {
        number = 4;
        add_string(&message, number, value);
    } else {
        for (char *item; (item = next_word(&value, "[,]"));)
            floats ? add_float(&message, number, strtof(item, NULL))
                   : add_integer(&message, number, strtoll(item, NULL, 10));
    }
    add_integer(&message, 20, number - 1); /* each kind is one less than its field */
    return message;
}

static onnx_text node_message(onnx_job *job, char *op, char *rest) {
    onnx_text message = plain_text();
    if (strchr(op, ':'))
        add_string(&message, 7, strsep(&op, ":"));
    add_string(&message, 4, op);
    for (unsigned number = 1; number <= 2; number++) {
        char *names = next_word(&rest, " ");
        for (char *name; (name = next_word(&names, ","));)
            add_string(&message, number, name);
    }
    for (char *word; (word = next_word(&rest, " "));) {
        if (*word == '#')
            add_string(&message, 3, word + 1);
        else
            add_part(&message, 5, attribute_message(job, word));
    }
    return message;
}

typedef enum block { GRAPH, FUNCTION } block;

/* NOLINTBEGIN(misc-no-recursion): a description nests as deeply as its test likes */
static onnx_text block_message(model_run *run, onnx_text *model, char **rest, block kind);

static void add_names(onnx_text *message, unsigned number, char *names) {
    for (char *name; (name = next_word(&names, ","));)
        add_string(message, number, name);
}

static void add_function(model_run *run, onnx_text *model, char *head, char **rest) {
    onnx_text function = block_message(run, model, rest, FUNCTION);
    add_string(&function, 10, next_word(&head, " "));
    add_string(&function, 1, next_word(&head, " "));
    add_names(&function, 4, next_word(&head, " "));
    add_names(&function, 5, next_word(&head, " "));
    for (char *word; (word = next_word(&head, " "));)
        add_part(&function, 11, attribute_message(&run->job, word));
    add_part(model, 25, function);
}

/* `graph NAME INPUTS OUTPUTS`, as the attribute of the node before it. */
static void add_subgraph(model_run *run, onnx_text *model, onnx_text *node, char *head,
                         char **rest) {
    onnx_text attribute = plain_text();
    add_string(&attribute, 1, next_word(&head, " "));
    onnx_text graph = block_message(run, model, rest, GRAPH);
    for (unsigned number = 11; number <= 12; number++) {
        char *names = next_word(&head, " ");
        for (char *name; (name = next_word(&names, ",")) && strcmp(name, "_") != 0;) {
            onnx_text info = plain_text();
            add_string(&info, 1, name);
            add_part(&graph, number, info);
        }
    }
    add_part(&attribute, 6, graph);
    add_part(node, 5, attribute);
}

static void add_statement(model_run *run, onnx_text *model, onnx_text *message, const char *keyword,
                          char *rest, block kind) {
    const char *name = next_word(&rest, " ");
    const char *detail = next_word(&rest, " ");
    onnx_text part = plain_text();
    if (strcmp(keyword, "opset") == 0) {
        add_integer(&part, 2, strtoll(name, NULL, 10));
        add_part(kind == FUNCTION ? message : model, kind == FUNCTION ? 9 : 8, part);
    } else if (strcmp(keyword, "in") == 0) {
        add_part(message, 11, input_message(run, name, detail, rest != NULL));
    } else if (strcmp(keyword, "const") == 0) {
        part = tensor_message(&run->job, detail, rest);
        add_string(&part, 8, name);
        add_part(message, 5, part);
    } else {
        add_string(&part, 1, name);
        add_part(message, 12, part);
    }
}

/* Reads statements up to `end`. */
static onnx_text block_message(model_run *run, onnx_text *model, char **rest, block kind) {
    onnx_text message = plain_text();
    onnx_text node = plain_text();
    for (bool more = true; more;) {
        char *statement = next_word(rest, ";");
        char *keyword = statement ? next_word(&statement, " ") : NULL;
        more = keyword && strcmp(keyword, "end") != 0;
        if (more && strcmp(keyword, "graph") == 0) {
            add_subgraph(run, model, &node, statement, rest);
            continue;
        }
        if (node.size)
            add_part(&message, kind == FUNCTION ? 7 : 1, node);
        node = plain_text();
        if (more && strcmp(keyword, "function") == 0)
            add_function(run, model, statement, rest);
        else if (more && strstr(" opset in const out ", onnx_format(&run->job, " %s ", keyword)))
            add_statement(run, model, &message, keyword, statement, kind);
        else if (more)
            node = node_message(&run->job, keyword, statement);
    }
    return message;
}
/* NOLINTEND(misc-no-recursion) */

onnx_text writer_model(model_run *run, const char *description) {
    onnx_text tail = plain_text();
    char *rest = copy_of(&run->job, description);
    onnx_text model = wrapped(7, block_message(run, &tail, &rest, GRAPH));
    onnx_text_add(&model, onnx_or_empty(tail.data), tail.size);
    free(tail.data);
    return model;
}

void writer_save(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fwrite(bytes, 1, size, file), size);
    ck_assert_int_eq(fclose(file), 0);
}

void writer_save_model(model_run *run, const char *path, const char *description) {
    onnx_text model = writer_model(run, description);
    writer_save(path, model.data, model.size);
    free(model.data);
}

onnx_import writer_import(const char *description, graft_status expected) {
    model_run run = {.job = plain_job()};
    writer_save_model(&run, "model.onnx", description);
    harness_free(&run);
    onnx_import import;
    graft_status status = onnx_import_file("model.onnx", &import);
    ck_assert_msg(status == expected, "%.500s: %s: %.500s", description, graft_status_name(status),
                  onnx_or_empty(import.message));
    return import;
}

void writer_expect_failure(const char *description, graft_status expected, const char *cause) {
    onnx_import import = writer_import(description, expected);
    test_assert_contains(import.message, cause);
    ck_assert(!import.json && !import.weights);
    onnx_import_free(&import);
}

void writer_enter_folder(void) {
    char folder[] = BUILD_DIR "/tests/onnx/scratch-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(folder));
    ck_assert_int_eq(chdir(folder), 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

void writer_leave_folder(void) {
    enum { OPEN_FOLDERS = 8 };
    char *folder = getcwd(NULL, 0);
    ck_assert(folder && strstr(folder, "scratch-"));
    ck_assert_int_eq(chdir(".."), 0);
    ck_assert_int_eq(nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS), 0);
    free(folder);
}
