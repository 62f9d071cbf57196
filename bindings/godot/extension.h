/* The two classes that the add-on's scripts are built on. They mirror Graft's API: options are
 * dictionaries with the names of the C members, and tensors are bytes. A method that fails returns
 * its message, and no other result is a String. */
#ifndef GODOT_EXTENSION_H
#define GODOT_EXTENSION_H

#include "variant.h"

#include <graft/graft.h>

#define NO_MEMORY "out of memory"

extern graft_runtime *extension_runtime;
extern const gd_class graph_class; /* an instance is a pointer to a graft_graph */
extern const gd_class executor_class;

/* A dictionary of the port's name, dtype, shape and channel_axis. */
gd_value *describe_port(gd_call *call, const graft_port *port);

/* Copies at most GRAFT_MAX_RANK sizes. It returns the whole rank, for the library to check. */
size_t read_shape(gd_call *call, const gd_value *sizes, int64_t *shape);

#endif
