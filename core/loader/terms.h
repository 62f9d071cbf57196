/* Terms, of which rows and deny rules are made: NAME, or NAME=CHOICE|CHOICE..., where a choice is
 * a word, N, or LOW..HIGH. A name is an attribute, or a property that follows from the tensors. */
#ifndef GRAFT_LOADER_TERMS_H
#define GRAFT_LOADER_TERMS_H

#include "base/attrs.h"

#define PROPERTIES                                                                                 \
    "kernel|batch|in_channels|out_channels|group_channels|asymmetric_padding|constant_weights|"    \
    "rank|empty"

typedef struct term {
    char name[64];
    const char *choices, *end; /* equal for a bare name */
} term;

/* Reads one term and moves on. False at the end. */
bool graft_next_term(const char **cursor, term *next);
bool graft_terms_are_well_formed(const char *terms);

/* Whether the term's verdict is `verdict` for any element. */
bool graft_any_element(const term *test, const graft_attr *attr, bool verdict);

/* Room for a property, in the shape of an attribute. */
typedef struct subject {
    graft_attr attr;
    int64_t number;
} subject;

/* The node's attribute or property of that name, or NULL. */
const graft_attr *graft_find_subject(const op_def *op, const graft_node *node, const char *name,
                                     subject *found);
int graft_highest_rank(const graft_node *node);

/* "groups=4" or "stride=[2,2]" */
short_text graft_attr_text(const graft_attr *attr);

#endif
