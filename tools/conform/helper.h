/* A plugin that surrounds the one under test. Its one op copies a tensor, reading and writing the
 * layouts that the node names, and slices of a concatenation if the core wishes. */
#ifndef GRAFT_CONFORM_HELPER_H
#define GRAFT_CONFORM_HELPER_H

#include <graft/graft.h>

#define HELPER_OP "conform.copy"
#define HELPER_NAME "conform"
#define PLAIN_HELPER_NAME "conform_plain" /* the same op, kept plain, for the expected result */

/* Registers both. */
graft_status helper_register(graft_runtime *runtime, graft_error *error);

#endif
