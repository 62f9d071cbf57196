/* What measuring has chosen, and the text in which a host stores it. A tuning only says whom to ask
 * first and whom not to ask, so no tuning can give a node to a backend that may not have it. */
#ifndef GRAFT_PLAN_TUNING_H
#define GRAFT_PLAN_TUNING_H

#include "plan/backends.h"
#include "program/program.h"

/* For the nodes from one `tuned_position` up to the next choice's. The last choice also
 * serves later stages. */
typedef struct choice {
    size_t start;
    size_t backend; /* its place in the order; NONE leaves the order as it is */
    const char *reason;
} choice;

typedef struct tuning {
    const choice *choices; /* in the order of their starts */
    size_t choice_count;
    const char *const *rejections; /* NULL, or for each backend of the order a reason or NULL */
    const char *ignored;           /* why the host's text is not used, or NULL */
    const backend_order *order;    /* in which the places are counted; NULL if it names none */
} tuning;

/* NULL if there is none for the node. */
const choice *graft_choice_for(const tuning *tuned, const program *bound, const node *each);

/* Opens every backend of the order. A text that is stale or damaged leaves `read` empty but for
 * `ignored`. False if memory ran out. */
bool graft_tuning_read(const char *text, backend_order *order, const program *bound, tuning *read);

/* Takes the rejected backends out of use. It fails if `order` is not like the tuning's own. */
bool graft_tuning_reject(const tuning *tuned, backend_order *order, fault *raised);

/* Opens every backend of the order. NULL if memory ran out. */
char *graft_tuning_write(const tuning *tuned, backend_order *order, const program *bound,
                         region *into);

#endif
