/* The host's deny rules. */
#ifndef GRAFT_LOADER_DENY_H
#define GRAFT_LOADER_DENY_H

#include "loader/terms.h"

typedef struct deny_rule {
    const char *text; /* as the host wrote it */
    const char *backend;
    const char *op;    /* NULL: any */
    const char *terms; /* NULL: any */
} deny_rule;

/* Adds a deny_rule to `rules` for each one in the host's text. */
bool graft_deny_parse(const char *text, list *rules, region *from, fault *raised);

/* With a NULL node: whether a rule denies the backend every node. `reason` may be NULL. */
bool graft_denies(const list *rules, const char *backend, const op_def *op, const graft_node *node,
                  graft_reason *reason);

#endif
