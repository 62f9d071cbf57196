#include "variant.h"

#include <string.h>

#define TYPE(name) GDEXTENSION_VARIANT_TYPE_##name

#define FUNCTIONS(F)                                                                               \
    F(ClassdbConstructObject2, classdb_construct_object2)                                          \
    F(ClassdbRegisterExtensionClass4, classdb_register_extension_class4)                           \
    F(ClassdbRegisterExtensionClassMethod, classdb_register_extension_class_method)                \
    F(ClassdbUnregisterExtensionClass, classdb_unregister_extension_class)                         \
    F(GetVariantFromTypeConstructor, get_variant_from_type_constructor)                            \
    F(GetVariantGetInternalPtrFunc, variant_get_ptr_internal_getter)                               \
    F(MemAlloc, mem_alloc)                                                                         \
    F(MemFree, mem_free)                                                                           \
    F(ObjectGetInstanceBinding, object_get_instance_binding)                                       \
    F(ObjectGetInstanceFromId, object_get_instance_from_id)                                        \
    F(ObjectSetInstance, object_set_instance)                                                      \
    F(ObjectSetInstanceBinding, object_set_instance_binding)                                       \
    F(PackedByteArrayOperatorIndex, packed_byte_array_operator_index)                              \
    F(PackedByteArrayOperatorIndexConst, packed_byte_array_operator_index_const)                   \
    F(PrintWarning, print_warning)                                                                 \
    F(StringNameNewWithLatin1Chars, string_name_new_with_latin1_chars)                             \
    F(StringNewWithUtf8Chars, string_new_with_utf8_chars)                                          \
    F(StringToUtf8Chars, string_to_utf8_chars)                                                     \
    F(VariantCall, variant_call)                                                                   \
    F(VariantConstruct, variant_construct)                                                         \
    F(VariantDestroy, variant_destroy)                                                             \
    F(VariantGet, variant_get)                                                                     \
    F(VariantGetObjectInstanceId, variant_get_object_instance_id)                                  \
    F(VariantGetPtrDestructor, variant_get_ptr_destructor)                                         \
    F(VariantGetType, variant_get_type)                                                            \
    F(VariantNewCopy, variant_new_copy)                                                            \
    F(VariantSet, variant_set)                                                                     \
    F(VariantStringify, variant_stringify)

/* Written once, when the engine loads the library. */
static struct {
#define DECLARE(type, name) GDExtensionInterface##type name;
    FUNCTIONS(DECLARE)
    GDExtensionClassLibraryPtr library;
} godot;

struct gd_value {
    uint64_t opaque[5]; /* enough for a build with double precision; zeros are null */
};

typedef struct gd_block {
    struct gd_block *next;
    gd_value value;
    uint64_t memory[];
} gd_block;

typedef struct {
    void *opaque;
} gd_text; /* a String or a StringName; zeros are empty */

bool gd_connect(GDExtensionInterfaceGetProcAddress find, GDExtensionClassLibraryPtr library) {
    bool found = true;
#define FIND(type, name)                                                                           \
    godot.name = (GDExtensionInterface##type)(void (*)(void))find(#name);                          \
    found &= godot.name != NULL;
    FUNCTIONS(FIND)
    godot.library = library;
    return found;
}

void gd_warn(const char *message) {
    godot.print_warning(message, "Graft", "addons/graft", 0, false);
}

/* ---- Values ---- */

/* Only for small sizes, at which the engine itself does not survive a failure. */
static void *allocate(size_t bytes) {
    return memset(godot.mem_alloc(bytes), 0, bytes);
}

static gd_block *add_block(gd_call *call, size_t bytes) {
    gd_block *block = allocate(sizeof *block + bytes);
    block->next = call->blocks;
    call->blocks = block;
    return block;
}

void *gd_zeros(gd_call *call, size_t count, size_t each) {
    return add_block(call, count * each)->memory;
}

static gd_value *new_null(gd_call *call) {
    return &add_block(call, 0)->value;
}

static gd_value *new_empty(gd_call *call, GDExtensionVariantType type) {
    gd_value *value = new_null(call);
    godot.variant_construct(type, value, NULL, 0, &(GDExtensionCallError){0});
    return value;
}

static gd_text new_name(const char *text) {
    gd_text name;
    godot.string_name_new_with_latin1_chars(&name, text, false);
    return name;
}

static void free_name(gd_text *name) {
    godot.variant_get_ptr_destructor(TYPE(STRING_NAME))(name);
}

/* Calls a method with one argument or none. */
static gd_value *invoke(gd_call *call, const gd_value *self, const char *method,
                        GDExtensionConstVariantPtr argument) {
    gd_value *result = new_null(call);
    gd_text name = new_name(method);
    godot.variant_call((gd_value *)self, &name, &argument, argument != NULL, result,
                       &(GDExtensionCallError){0});
    free_name(&name);
    return result;
}

/* The value inside a Variant, or NULL if it has another type. */
static void *inside(const gd_value *value, GDExtensionVariantType type) {
    if (godot.variant_get_type(value) != type)
        return NULL;
    return godot.variant_get_ptr_internal_getter(type)((gd_value *)value);
}

gd_value *gd_int(gd_call *call, int64_t number) {
    gd_value *value = new_null(call);
    godot.get_variant_from_type_constructor(TYPE(INT))(value, &number);
    return value;
}

gd_value *gd_string(gd_call *call, const char *text) {
    gd_value *value = new_empty(call, TYPE(STRING));
    if (text) /* an empty String holds nothing, so one may be made over it */
        godot.string_new_with_utf8_chars(inside(value, TYPE(STRING)), text);
    return value;
}

gd_value *gd_array(gd_call *call) {
    return new_empty(call, TYPE(ARRAY));
}

gd_value *gd_dictionary(gd_call *call) {
    return new_empty(call, TYPE(DICTIONARY));
}

gd_value *gd_bytes(gd_call *call, size_t size, void **data) {
    gd_value *value = new_empty(call, TYPE(PACKED_BYTE_ARRAY));
    *data = NULL;
    if (gd_to_int(invoke(call, value, "resize", gd_int(call, (int64_t)size))) != 0)
        return NULL;
    if (size)
        *data = godot.packed_byte_array_operator_index(inside(value, TYPE(PACKED_BYTE_ARRAY)), 0);
    return value;
}

gd_value *gd_copy_bytes(gd_call *call, const void *data, size_t size) {
    void *copy;
    gd_value *value = gd_bytes(call, size, &copy);
    if (copy)
        memcpy(copy, data, size);
    return value;
}

int64_t gd_to_int(const gd_value *value) {
    const int64_t *number = inside(value, TYPE(INT));
    const GDExtensionBool *truth = inside(value, TYPE(BOOL));
    return number ? *number : truth && *truth;
}

double gd_to_float(const gd_value *value) {
    const double *number = inside(value, TYPE(FLOAT));
    return number ? *number : (double)gd_to_int(value);
}

const char *gd_to_text(gd_call *call, const gd_value *value) {
    if (!inside(value, TYPE(STRING)) && !inside(value, TYPE(STRING_NAME)))
        return NULL;
    void *string = inside(gd_string(call, NULL), TYPE(STRING));
    godot.variant_stringify(value, string);
    GDExtensionInt length = godot.string_to_utf8_chars(string, NULL, 0);
    char *text = gd_zeros(call, (size_t)length + 1, 1);
    godot.string_to_utf8_chars(string, text, length);
    return text;
}

const void *gd_to_bytes(gd_call *call, const gd_value *value, size_t *size) {
    const void *array = inside(value, TYPE(PACKED_BYTE_ARRAY));
    *size = array ? gd_size(call, value) : 0;
    return *size ? godot.packed_byte_array_operator_index_const(array, 0) : NULL;
}

void *gd_to_instance(const gd_value *value, const gd_class *type) {
    void *object = godot.object_get_instance_from_id(godot.variant_get_object_instance_id(value));
    return object ? godot.object_get_instance_binding(object, (void *)type, NULL) : NULL;
}

bool gd_is_dictionary(const gd_value *value) {
    return godot.variant_get_type(value) == TYPE(DICTIONARY);
}

size_t gd_size(gd_call *call, const gd_value *array) {
    return (size_t)gd_to_int(invoke(call, array, "size", NULL));
}

static const gd_value *look_up(gd_call *call, const gd_value *container, const gd_value *key) {
    gd_value *item = new_null(call);
    godot.variant_get(container, key, item, &(GDExtensionBool){0});
    return item;
}

const gd_value *gd_at(gd_call *call, const gd_value *array, size_t index) {
    return look_up(call, array, gd_int(call, (int64_t)index));
}

const gd_value *gd_get(gd_call *call, const gd_value *dictionary, const char *key) {
    return look_up(call, dictionary, gd_string(call, key));
}

void gd_append(gd_call *call, gd_value *array, const gd_value *item) {
    invoke(call, array, "append", item ? item : new_null(call));
}

void gd_set(gd_call *call, gd_value *dictionary, const char *key, const gd_value *item) {
    godot.variant_set(dictionary, gd_string(call, key), item, &(GDExtensionBool){0});
}

/* ---- Classes ---- */

static void call_method(void *user, GDExtensionClassInstancePtr self,
                        const GDExtensionConstVariantPtr *arguments, GDExtensionInt count,
                        GDExtensionVariantPtr result, GDExtensionCallError *error) {
    const gd_method *method = user;
    if (count != method->argument_count) {
        error->error = count < method->argument_count ? GDEXTENSION_CALL_ERROR_TOO_FEW_ARGUMENTS
                                                      : GDEXTENSION_CALL_ERROR_TOO_MANY_ARGUMENTS;
        error->expected = method->argument_count;
        return;
    }
    gd_call call = {.self = self, .arguments = (const gd_value *const *)arguments};
    const gd_value *value = method->function(&call);
    if (value)
        godot.variant_new_copy(result, value);
    while (call.blocks) {
        gd_block *block = call.blocks;
        call.blocks = block->next;
        godot.variant_destroy(&block->value);
        godot.mem_free(block);
    }
}

static GDExtensionObjectPtr create_instance(void *user, GDExtensionBool notify) {
    (void)notify; /* a RefCounted does nothing on NOTIFICATION_POSTINITIALIZE */
    static const GDExtensionInstanceBindingCallbacks none;
    const gd_class *type = user;
    gd_text parent = new_name("RefCounted"), name = new_name(type->name);
    GDExtensionObjectPtr object = godot.classdb_construct_object2(&parent);
    void *self = allocate(type->bytes);
    godot.object_set_instance(object, &name, self);
    godot.object_set_instance_binding(object, user, self, &none);
    free_name(&parent);
    free_name(&name);
    return object;
}

static void free_instance(void *user, GDExtensionClassInstancePtr self) {
    const gd_class *type = user;
    type->destroy(self);
    godot.mem_free(self);
}

void gd_register(const gd_class *type) {
    enum { USAGE_NIL_IS_VARIANT = 1 << 17 };
    gd_text parent = new_name("RefCounted"), name = new_name(type->name), empty = {0};
    GDExtensionClassCreationInfo4 info = {.is_exposed = true,
                                          .create_instance_func = create_instance,
                                          .free_instance_func = free_instance,
                                          .class_userdata = (void *)type};
    godot.classdb_register_extension_class4(godot.library, &name, &parent, &info);

    GDExtensionPropertyInfo any = {
        .name = &empty, .class_name = &empty, .hint_string = &empty, .usage = USAGE_NIL_IS_VARIANT};
    for (const gd_method *method = type->methods; method->name; method++) {
        gd_text method_name = new_name(method->name);
        /* The engine calls a vararg method with Variants, and never with bare pointers. */
        GDExtensionClassMethodInfo described = {.name = &method_name,
                                                .method_userdata = (void *)method,
                                                .call_func = call_method,
                                                .method_flags = GDEXTENSION_METHOD_FLAG_NORMAL |
                                                                GDEXTENSION_METHOD_FLAG_VARARG,
                                                .has_return_value = true,
                                                .return_value_info = &any};
        godot.classdb_register_extension_class_method(godot.library, &name, &described);
        free_name(&method_name);
    }
    free_name(&parent);
    free_name(&name);
}

void gd_unregister(const gd_class *type) {
    gd_text name = new_name(type->name);
    godot.classdb_unregister_extension_class(godot.library, &name);
    free_name(&name);
}
