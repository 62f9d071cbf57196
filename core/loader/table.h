/* Testing a node against a backend's table. */
#ifndef GRAFT_LOADER_TABLE_H
#define GRAFT_LOADER_TABLE_H

#include "loader/terms.h"

/* The first row that admits the node, or -1 with the objection of the row that came nearest. With
 * `as_f16`, its f32 data counts as f16. `reason` may be NULL. */
int graft_table_admits(const graft_session *table, const op_def *op, const graft_node *node,
                       bool as_f16, graft_reason *reason);

#endif
