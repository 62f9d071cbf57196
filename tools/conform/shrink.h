/* Finds a simpler case that still fails. */
#ifndef GRAFT_CONFORM_SHRINK_H
#define GRAFT_CONFORM_SHRINK_H

#include "generators.h"
#include "worker.h"

/* `sample` was built from `plan` and got `result`. All three become those of the simplest failing
 * case found, which `b` is then left holding. */
void shrink(builder *b, worker *child, recipe *plan, test_case *sample, verdict *result);

#endif
