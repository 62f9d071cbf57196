#include "ndarray.h"

#include "random.h"
#include "system.h"
#include "text.h"

#include <ctype.h>
#include <graft/half.h>
#include <inttypes.h>
#include <stdlib.h>

enum { ALIGNMENT = 64, WIDEST_ELEMENT = 8 };

bool shape_count(int32_t rank, const int64_t *shape, size_t *count) {
    size_t product = 1;
    bool empty = false;
    for (int32_t axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0 || (uint64_t)shape[axis] > PTRDIFF_MAX / WIDEST_ELEMENT / product)
            return false;
        if (shape[axis] == 0)
            empty = true;
        else
            product *= (size_t)shape[axis];
    }
    *count = empty ? 0 : product;
    return true;
}

static size_t free_axis_length(const char *text) {
    if (strncmp(text, "-1", 2) == 0 && !isdigit((unsigned char)text[2]))
        return 2;
    return *text == '?' ? 1 : strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
}

bool shape_parse(const char *text, bool allow_free, int32_t *rank, int64_t *shape,
                 graft_error *error) {
    int64_t known[GRAFT_MAX_RANK] = {0};
    const char *at = text + strspn(text, "[( ");
    memset(shape, 0, sizeof known);
    for (*rank = 0; *rank < GRAFT_MAX_RANK; ++*rank) {
        size_t free_length = allow_free ? free_axis_length(at) : 0;
        size_t length = free_length ? free_length : strspn(at, "0123456789");
        if (!length)
            break;
        known[*rank] = free_length ? 1 : strtoll(at, NULL, 10);
        shape[*rank] = free_length ? -1 : known[*rank];
        at += length;
        at += *at == ',' || *at == 'x';
        at += strspn(at, " ");
    }
    size_t count = 0;
    if (at[strspn(at, "]) ")])
        return error_set(error, "expected up to %d sizes, such as %s", GRAFT_MAX_RANK,
                         allow_free ? "1,3,720,1280 or N,3,H,W" : "1,3,720,1280");
    return shape_count(*rank, known, &count) || error_set(error, "the shape is too large");
}

shape_text shape_format(int32_t rank, const int64_t *shape, const char *const *symbols) {
    shape_text shown = {"["};
    for (int32_t axis = 0; axis < rank; axis++) {
        const char *comma = axis ? "," : "";
        if (shape[axis] >= 0)
            text_append(shown.text, sizeof shown.text, "%s%" PRId64, comma, shape[axis]);
        else
            text_append(shown.text, sizeof shown.text, "%s%.28s", comma,
                        symbols && symbols[axis] ? symbols[axis] : "?");
    }
    text_append(shown.text, sizeof shown.text, "]");
    return shown;
}

bool ndarray_create(ndarray *array, graft_dtype dtype, int32_t rank, const int64_t *shape,
                    graft_error *error) {
    ndarray made = {.dtype = dtype, .rank = rank};
    for (int32_t axis = 0; axis < rank; axis++)
        made.shape[axis] = shape[axis];
    if (shape_count(rank, made.shape, &made.count)) {
        made.bytes = made.count * graft_dtype_size(dtype);
        made.data = system_allocate(made.bytes, ALIGNMENT);
    }
    *array = made;
    if (!made.data) {
        shape_text shown = shape_format(rank, made.shape, NULL);
        return error_set(error, "not enough memory for a tensor of %s %s", graft_dtype_name(dtype),
                         shown.text);
    }
    system_will_fill(made.data, made.bytes);
    memset(made.data, 0, made.bytes);
    return true;
}

void ndarray_free(ndarray *array) {
    system_release(array->data);
    array->data = NULL;
}

double ndarray_get(const ndarray *array, size_t index) {
    switch (array->dtype) {
    case GRAFT_F32:
        return ((const float *)array->data)[index];
    case GRAFT_F16:
        return graft_f16_to_f32(((const uint16_t *)array->data)[index]);
    case GRAFT_I32:
        return ((const int32_t *)array->data)[index];
    case GRAFT_I64:
        return (double)((const int64_t *)array->data)[index];
    case GRAFT_I8:
        return ((const int8_t *)array->data)[index];
    default:
        return ((const uint8_t *)array->data)[index];
    }
}

void ndarray_set(ndarray *array, size_t index, double value) {
    switch (array->dtype) {
    case GRAFT_F32:
        ((float *)array->data)[index] = (float)value;
        break;
    case GRAFT_F16:
        ((uint16_t *)array->data)[index] = graft_f32_to_f16((float)value);
        break;
    case GRAFT_I32:
        ((int32_t *)array->data)[index] = (int32_t)value;
        break;
    case GRAFT_I64:
        ((int64_t *)array->data)[index] = (int64_t)value;
        break;
    case GRAFT_I8:
        ((int8_t *)array->data)[index] = (int8_t)value;
        break;
    default:
        ((uint8_t *)array->data)[index] = (uint8_t)value;
    }
}

void ndarray_randomize(ndarray *array, uint64_t *random_state) {
    bool is_float = array->dtype == GRAFT_F32 || array->dtype == GRAFT_F16;
    int64_t largest = array->dtype == GRAFT_U8 ? UINT8_MAX : 1;
    for (size_t i = 0; i < array->count; i++)
        ndarray_set(array, i,
                    is_float ? random_uniform(random_state, -1, 1)
                             : (double)random_between(random_state, 0, largest));
}
