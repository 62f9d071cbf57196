/* Inline conveniences for plugins. They are compiled into each plugin, so they rest only on what
 * never changes, and a plugin in another language can do the same by hand. Part of plugin.h:
 * include that. */
#ifndef GRAFT_PLUGIN_HELPERS_H
#define GRAFT_PLUGIN_HELPERS_H

#include "half.h"
#include "node.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define GRAFT_ROW(op, dtypes, ranks, layouts, attributes)                                          \
    { sizeof(graft_row), op, dtypes, ranks, layouts, attributes }

/* Fills `reason` and returns `status`. `attribute` may be NULL. */
GRAFT_PRINTF(4, 5)
static inline graft_status graft_fail(graft_reason *reason, graft_status status,
                                      const char *attribute, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason->text, sizeof reason->text, format, arguments);
    va_end(arguments);
    (void)snprintf(reason->attribute, sizeof reason->attribute, "%s", attribute ? attribute : "");
    return status;
}

/* NULL if the op has no such attribute. The getters below need one that it has. */
static inline const graft_attr *graft_attr_find(const graft_node *node, const char *name) {
    for (size_t i = 0; i < node->attr_count; i++)
        if (strcmp(node->attrs[i].name, name) == 0)
            return &node->attrs[i];
    return NULL;
}

static inline const int64_t *graft_attr_ints(const graft_node *node, const char *name) {
    return graft_attr_find(node, name)->ints;
}

static inline int64_t graft_attr_int(const graft_node *node, const char *name) {
    return graft_attr_ints(node, name)[0];
}

static inline const double *graft_attr_floats(const graft_node *node, const char *name) {
    return graft_attr_find(node, name)->floats;
}

static inline double graft_attr_float(const graft_node *node, const char *name) {
    return graft_attr_floats(node, name)[0];
}

static inline const char *graft_attr_string(const graft_node *node, const char *name) {
    return graft_attr_find(node, name)->string;
}

/* NULL for an optional input that was left out. */
static inline graft_tensor *graft_node_input(const graft_node *node, size_t index) {
    return index < node->input_count ? node->inputs[index] : NULL;
}

static inline int64_t graft_element_count(const graft_tensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis];
    return count;
}

/* Sets a layout and its dense strides. Below rank 3 every layout is the plain one. */
static inline void graft_set_layout(graft_tensor *tensor, graft_layout layout) {
    bool channels_last = layout == GRAFT_LAYOUT_CHANNELS_LAST && tensor->rank >= 3;
    int64_t stride = channels_last ? tensor->shape[1] : 1;
    tensor->layout = channels_last ? layout : GRAFT_LAYOUT_PLAIN;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        bool innermost = channels_last && axis == 1;
        tensor->strides[axis] = innermost ? 1 : stride;
        stride *= innermost ? 1 : tensor->shape[axis];
    }
}

/* For domains whose handles are addresses, as on the host and in CUDA. */
static inline void *graft_buffer_data(const graft_buffer *buffer) {
    return buffer->handle ? (char *)buffer->handle + buffer->offset : NULL;
}

#endif
