#include "known_bad.h"

#include <limits.h>

enum { ANY = -1, NEVER_FIXED = INT_MAX };

/* cuDNN numbers its engines for each of these apart. */
typedef enum conv_kind { FORWARD, TRANSPOSED, FUSED } conv_kind;

/* What PyTorch avoids. It also avoids depthwise convolutions that need 64-bit indices in 9.11 to
 * 9.14; this plugin refuses tensors of that size anyway. */
static const struct row {
    int since, fixed_in;
    int capability, axis_count;
    conv_kind kind;
    int engine;
} table[] = {
    {0, NEVER_FIXED, ANY, 3, TRANSPOSED, 23},
    {90800, 91500, ANY, 3, FORWARD, 23},
    {90800, 91500, ANY, 3, FUSED, ANY}, /* the fused twin of that engine is not known */
    {92301, 92400, ANY, ANY, FORWARD, 5},
    {92300, NEVER_FIXED, 120, ANY, FORWARD, 58},    /* with cuBLAS before 13.6.1, */
    {92300, NEVER_FIXED, 120, ANY, TRANSPOSED, 63}, /* which cannot be told from here */
};

static bool fits(int wanted, int64_t value) {
    return wanted == ANY || wanted == value;
}

bool dnn_is_known_bad(int version, int capability, const dnn_problem *problem, int64_t engine) {
    conv_kind own = dnn_is_fused(problem) ? FUSED : problem->transposed ? TRANSPOSED : FORWARD;
    for (const struct row *row = table; row < table + DNN_COUNT(table); row++)
        if (version >= row->since && version < row->fixed_in && row->kind == own &&
            fits(row->capability, capability) && fits(row->axis_count, problem->axis_count) &&
            fits(row->engine, engine))
            return true;
    return false;
}
