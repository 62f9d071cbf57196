/* Testing a node against a backend's table and the host's deny rules. Both are made of terms. */
#ifndef GRAFT_RULES_H
#define GRAFT_RULES_H

#include "fault.h"

#include <graft/plugin.h>

bool graft_terms_are_well_formed(const char *terms);

/* The first row that admits the node, or -1 with the objection of the row that came nearest. With
 * `as_f16`, its f32 data counts as f16. `reason` may be NULL. */
int graft_table_admits(const graft_session *table, const graft_node *node, bool as_f16,
                       graft_reason *reason);

typedef struct deny_rule {
    const char *text; /* as the host wrote it */
    const char *backend;
    const char *op;    /* NULL: any */
    const char *terms; /* NULL: any */
} deny_rule;

/* Adds a deny_rule to `rules` for each one in the host's text. */
bool graft_deny_parse(const char *text, list *rules, region *from, fault *raised);

/* With a NULL node: whether a rule denies the backend every node. `reason` may be NULL. */
bool graft_denies(const list *rules, const char *backend, const graft_node *node,
                  graft_reason *reason);

/* "groups=4" or "stride=[2,2]" */
phrase graft_attr_phrase(const graft_attr *attr);

#endif
