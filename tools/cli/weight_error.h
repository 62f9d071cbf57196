/* Measures what storing a model's weights in a smaller type does to its results. */
#ifndef GRAFT_TOOLS_WEIGHT_ERROR_H
#define GRAFT_TOOLS_WEIGHT_ERROR_H

#include "session.h"

/* Runs the session's model and then `original` on the same inputs. Sets errors[i] to the relative
 * error of output i in the Euclidean norm, or to NaN if its shape changed or it has no finite
 * element. Complains and returns an exit status. */
int weight_error_measure(session *active, graft_graph *original, double *errors);

#endif
