/* For each family of kernels, the node that tests it. */
#ifndef CUDA_NATIVE_KNOWN_ANSWERS_H
#define CUDA_NATIVE_KNOWN_ANSWERS_H

#include "common/known_answers.h"
#include "session.h"

known_answer known_answer_of(native_family family);

#endif
