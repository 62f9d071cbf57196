/* Godot's values and classes, as far as the extension needs them. */
#ifndef GODOT_VARIANT_H
#define GODOT_VARIANT_H

#include <gdextension_interface.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct gd_value gd_value; /* a Variant; NULL stands for null in results */

/* One call from a script. All that the functions below make is freed when it returns. */
typedef struct gd_call {
    void *self;
    const gd_value *const *arguments;
    struct gd_block *blocks;
} gd_call;

typedef struct gd_method {
    const char *name;
    int argument_count;
    const gd_value *(*function)(gd_call *call);
} gd_method;

/* A RefCounted, whose instance is `bytes` that start as zeros. */
typedef struct gd_class {
    const char *name;
    size_t bytes;
    void (*destroy)(void *self);
    const gd_method *methods; /* up to one without a name */
} gd_class;

/* False if the engine lacks some function. */
bool gd_connect(GDExtensionInterfaceGetProcAddress find, GDExtensionClassLibraryPtr library);
void gd_register(const gd_class *type);
void gd_unregister(const gd_class *type);
void gd_warn(const char *message);

void *gd_zeros(gd_call *call, size_t count, size_t each);

gd_value *gd_int(gd_call *call, int64_t number);
gd_value *gd_string(gd_call *call, const char *text);
gd_value *gd_array(gd_call *call);
gd_value *gd_dictionary(gd_call *call);
/* A PackedByteArray to fill through `data`, or NULL if there is no memory for it. */
gd_value *gd_bytes(gd_call *call, size_t size, void **data);
gd_value *gd_copy_bytes(gd_call *call, const void *data, size_t size);

/* A value of another type gives 0 or NULL. */
int64_t gd_to_int(const gd_value *value);
double gd_to_float(const gd_value *value);
const char *gd_to_text(gd_call *call, const gd_value *value);
const void *gd_to_bytes(gd_call *call, const gd_value *value, size_t *size);
void *gd_to_instance(const gd_value *value, const gd_class *type);
bool gd_is_dictionary(const gd_value *value);

/* What is missing is null, and null has the size 0. */
size_t gd_size(gd_call *call, const gd_value *array);
const gd_value *gd_at(gd_call *call, const gd_value *array, size_t index);
const gd_value *gd_get(gd_call *call, const gd_value *dictionary, const char *key);
void gd_append(gd_call *call, gd_value *array, const gd_value *item);
void gd_set(gd_call *call, gd_value *dictionary, const char *key, const gd_value *item);

#endif
