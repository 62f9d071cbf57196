#include "graph/fields.h"

#include "base/tensor.h"

#include <inttypes.h>

#define DTYPES "f32|f16|u8|i32|i64|bool|i8"

const char *graft_read_name(const cJSON *item, const char *what, region *from, fault *raised) {
    if (cJSON_IsString(item) && item->valuestring[0])
        return graft_region_string(from, item->valuestring);
    graft_raise(raised, GRAFT_INVALID, "%s must be %s", what,
                item ? "a string that is not empty" : "given");
    return NULL;
}

static bool read_dtype(const cJSON *item, graft_dtype *dtype, fault *raised) {
    if (!cJSON_IsString(item))
        return INVALID(raised, "'dtype' must be one of " DTYPES);
    *dtype =
        (graft_dtype)(graft_choice_index(DTYPES, item->valuestring, strlen(item->valuestring)) + 1);
    suggestion nearest = {.typed = item->valuestring};
    if (!*dtype)
        graft_suggest(&nearest, DTYPES);
    return *dtype || INVALID(raised, "'dtype' is '%.40s', not one of " DTYPES "%s",
                             item->valuestring, nearest.hint.text);
}

/* With a NULL region, symbols are not allowed. */
bool graft_read_type(const cJSON *dtype, const cJSON *shape, graft_port *type, region *symbols,
                     fault *raised) {
    int64_t known[GRAFT_MAX_RANK];
    if (!read_dtype(dtype, &type->dtype, raised))
        return false;
    if (type->any_shape)
        return true;
    if (!cJSON_IsArray(shape))
        return INVALID(raised, "'shape' must be a list of sizes");
    for (const cJSON *size = shape->child; size; size = size->next) {
        int axis = type->rank++;
        json_number number;
        if (axis == GRAFT_MAX_RANK)
            return INVALID(raised, "its rank is above the limit of %d", GRAFT_MAX_RANK);
        bool is_number = graft_json_number(size, &number) && number.is_whole;
        if (!is_number && symbols && cJSON_IsString(size)) {
            type->symbols[axis] = graft_read_name(size, "a symbol", symbols, raised);
            if (!type->symbols[axis])
                return false;
        } else if (!is_number || number.whole < 0) {
            return INVALID(
                raised,
                "axis %d of its shape must be a whole number from 0 to " MAX_ELEMENTS_TEXT "%s",
                axis, symbols ? ", or a symbol such as \"H\"" : "");
        }
        type->shape[axis] = is_number ? number.whole : -1;
        known[axis] = is_number ? number.whole : 1;
    }
    return graft_shape_is_sane(type->rank, known) ||
           INVALID(raised, "its shape %s is too large: the limit is " MAX_ELEMENTS_TEXT " elements",
                   graft_shape_text(known, (size_t)type->rank).text);
}

static bool read_element(const cJSON *item, graft_dtype dtype, void *values, size_t index) {
    json_number number = {cJSON_IsTrue(item), cJSON_IsTrue(item), true};
    if (!(dtype == GRAFT_BOOL && cJSON_IsBool(item)) && !graft_json_number(item, &number))
        return false;
    int64_t low = dtype == GRAFT_I32 ? INT32_MIN : dtype == GRAFT_I8 ? INT8_MIN : 0;
    int64_t high = low ? -(low + 1) : dtype == GRAFT_U8 ? UINT8_MAX : 1;
    if (dtype == GRAFT_I64) {
        ((int64_t *)values)[index] = number.whole;
        return number.is_whole;
    }
    if (!graft_is_float(dtype) && (!number.is_whole || number.whole < low || number.whole > high))
        return false;
    graft_element_set(values, dtype, index, number.real);
    return true;
}

static bool read_value(const cJSON *item, graft_dtype dtype, void *values, size_t index,
                       fault *raised) {
    json_number ignored;
    if (!cJSON_IsBool(item) && !graft_json_number(item, &ignored))
        return INVALID(raised, "value %zu is not a number%s", index,
                       cJSON_IsString(item) ? ": a string may spell only an integer, inf or nan"
                                            : "");
    return read_element(item, dtype, values, index) ||
           INVALID(raised, "value %zu does not fit the type %s%s", index, graft_dtype_name(dtype),
                   dtype == GRAFT_I64 ? " (past 2^53, write it as a string)" : "");
}

constant *graft_read_values(const cJSON *values, const graft_tensor *type, store *into,
                            fault *raised) {
    int64_t count = (int64_t)graft_json_item_count(values);
    if (!values || count != graft_element_count(type)) {
        graft_raise(raised, GRAFT_INVALID,
                    "its shape %s needs a flat list of %" PRId64 " 'values', but it has %" PRId64,
                    graft_shape_text(type->shape, (size_t)type->rank).text,
                    graft_element_count(type), count);
        return NULL;
    }
    void *read = graft_region_block(&into->memory, graft_tensor_bytes(type));
    for (size_t i = 0, cursor = 0; read && i < (size_t)count; i++) {
        cJSON *item = graft_json_next_item(values, &cursor);
        bool fits = item && read_value(item, type->dtype, read, i, raised);
        cJSON_Delete(item);
        if (!fits)
            return NULL;
    }
    into->bytes += graft_tensor_bytes(type);
    return read ? graft_store_add(into, read) : NULL;
}

bool graft_read_attr(const cJSON *item, graft_attr *attr, region *from, fault *raised) {
    size_t count = graft_json_item_count(item);
    int64_t *ints = NEW(from, int64_t, count);
    double *floats = NEW(from, double, count);
    *attr = (graft_attr){.name = graft_region_string(from, item->string),
                         .type = cJSON_IsBool(item) ? GRAFT_ATTR_BOOL : GRAFT_ATTR_FLOATS,
                         .count = count,
                         .ints = ints,
                         .floats = floats};
    if (!attr->name || !ints || !floats ||
        (cJSON_IsString(item) && !(attr->string = graft_region_string(from, item->valuestring))))
        return false;
    for (size_t i = 0, cursor = 0; i < count; i++) {
        cJSON *element = graft_json_next_item(item, &cursor);
        if (!element)
            return false;
        json_number number = {cJSON_IsTrue(item), cJSON_IsTrue(item), true};
        bool is_number = cJSON_IsBool(item) || graft_json_number(element, &number);
        cJSON_Delete(element);
        if (!is_number) {
            attr->ints = NULL;
            attr->floats = NULL;
            return attr->string ||
                   INVALID(raised,
                           "attribute '%.100s' must be a number, a list of numbers, a "
                           "string, true or false",
                           attr->name);
        }
        floats[i] = number.real;
        ints[i] = number.whole;
        attr->ints = number.is_whole ? attr->ints : NULL;
    }
    return true;
}
