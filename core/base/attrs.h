/* Matching the attributes that a node gives to those that its op takes.
 *
 * A given attribute has not met its spec yet, so it holds every reading that its value allows:
 * `floats` if it is numbers, `ints` too if they are whole, and `string` if it is one. */
#ifndef GRAFT_ATTRS_H
#define GRAFT_ATTRS_H

#include "base/fault.h"
#include "ops.h"

enum { MAX_GIVEN_ATTRS = 64 };

/* Checks the name and the type of each given attribute. */
bool graft_attrs_check(const op_def *op, const graft_attr *given, size_t given_count,
                       fault *raised);

/* Checks, and gives one attribute for each spec, in order. They point into `given` and `from`. */
graft_attr *graft_attrs_complete(const op_def *op, const graft_attr *given, size_t given_count,
                                 region *from, fault *raised);

/* Reads a constant's values as a given attribute. */
bool graft_attr_from_tensor(graft_attr *attr, const char *name, const graft_tensor *tensor,
                            region *from, fault *raised);

/* A hint for a mistyped op, as in `suggestion`. */
short_text graft_nearest_op(const char *typed);

#endif
