/* Tiny convolutions with exact answers, which test what the plugin assumes of cuDNN. */
#ifndef DNN_KNOWN_ANSWERS_H
#define DNN_KNOWN_ANSWERS_H

#include "session.h"

/* Fails if an answer is wrong, and sets the session's `relu_types`. A case for which cuDNN has no
 * engine is left out. The GPU's context must be current. */
graft_status dnn_test_known_answers(dnn_lane *lane, graft_reason *reason);

#endif
