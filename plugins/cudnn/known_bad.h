/* Engines that are known to give wrong results or to crash. */
#ifndef DNN_KNOWN_BAD_H
#define DNN_KNOWN_BAD_H

#include "problem.h"

/* Whether to avoid this engine for the problem, in this cuDNN, on a GPU of this capability. */
bool dnn_is_known_bad(int version, int capability, const dnn_problem *problem, int64_t engine);

#endif
