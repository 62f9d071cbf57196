/* For each family of kernels, a tiny node whose result on small integers is exact. */
#ifndef CUDA_NATIVE_KNOWN_ANSWERS_H
#define CUDA_NATIVE_KNOWN_ANSWERS_H

#include "session.h"

enum { ANSWER_RANK = 3, ANSWER_X = 0, ANSWER_W, ANSWER_Y, ANSWER_TENSORS };

typedef struct known_answer {
    const char *op;
    graft_dtype dtype;
    int64_t shapes[ANSWER_TENSORS][ANSWER_RANK]; /* of a batch of one; zeros if there is no w */
    const graft_attr *attrs;
    size_t attr_count;
    /* y[0, channel, position], from the inputs' values in the plain layout. */
    float (*expected)(const struct known_answer *test, const float *x, const float *w,
                      int64_t channel, int64_t position);
    uint32_t helpers; /* GRAFT_BITs of the other families that the node may use */
    bool unpacked;    /* x is plain, and w is not a constant */
} known_answer;

known_answer known_answer_of(native_family family);

#endif
