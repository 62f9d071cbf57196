/* Reductions, softmax and the normalisations. */
#include "ref.h"

/* `starts` gives the first element of each set that is reduced, and `members` the set from there.
 */
typedef struct sets {
    ref_walk starts, members;
    ref_walk lines; /* `members` again, a `line` at a time */
    ref_line line;
} sets;

static sets sets_along(const graft_tensor *x, const int64_t *axes, size_t count) {
    int64_t kept[GRAFT_MAX_RANK];
    int64_t reduced[GRAFT_MAX_RANK];
    memcpy(kept, x->shape, sizeof kept);
    for (size_t i = 0; i < count; i++) {
        kept[axes[i]] = 1;
        reduced[i] = x->shape[axes[i]];
    }
    sets s = {.starts = ref_walk_over(kept, x->rank),
              .members = ref_walk_over(reduced, (int)count)};
    ref_walk_follow(&s.starts, 0, x->shape, x->rank);
    for (size_t i = 0; i < count; i++)
        s.members.strides[0][i] = s.starts.strides[0][axes[i]];
    s.lines = s.members;
    s.line = ref_walk_take_line(&s.lines);
    return s;
}

typedef enum reduction { REDUCTIONS(CHOICE_CONSTANT, ) } reduction;

static double combine(reduction function, double result, double value) {
    if (function == MAX)
        return ref_max(result, value);
    if (function == MIN)
        return ref_min(result, value);
    if (function == PROD)
        return result * value;
    return result + (function == L2 ? value * value : value);
}

static double reduce_floats(reduction function, const graft_tensor *x, sets *s) {
    static const double identities[] = {[MAX] = -INFINITY, [MIN] = INFINITY, [PROD] = 1, [L2] = 0};
    double result = function == MAX && x->dtype == GRAFT_BOOL ? 0 : identities[function];
    for (int64_t i = 0; i < s->lines.count; i++, ref_walk_next(&s->lines)) {
        int64_t first = s->starts.offsets[0] + s->lines.offsets[0];
        /* The rewrite of a demodulation folds this over all of a model's weights. */
        const float *floats = function == L2 && x->dtype == GRAFT_F32 ? x->data : NULL;
        for (int64_t j = 0; floats && j < s->line.count; j++)
            result = combine(L2, result, floats[first + j * s->line.strides[0]]);
        for (int64_t j = 0; !floats && j < s->line.count; j++)
            result = combine(function, result, ref_load(x, first + j * s->line.strides[0]));
    }
    if (function == MEAN)
        return s->members.count ? result / (double)s->members.count : NAN;
    return function == L2 ? sqrt(result) : result;
}

/* For sets that are not empty, and not for L2. */
static int64_t reduce_integers(reduction function, const graft_tensor *x, sets *s) {
    int64_t result = 0;
    for (int64_t i = 0; i < s->members.count; i++, ref_walk_next(&s->members)) {
        int64_t value = ref_load_int(x, s->starts.offsets[0] + s->members.offsets[0]);
        if (i == 0 || (function == MAX && value > result) || (function == MIN && value < result))
            result = value;
        else if (function == PROD)
            result = (int64_t)((uint64_t)result * (uint64_t)value);
        else if (function == SUM || function == MEAN)
            result = (int64_t)((uint64_t)result + (uint64_t)value);
    }
    return function == MEAN ? result / s->members.count : result;
}

typedef struct reduce_job {
    const graft_tensor *x, *y;
    reduction function;
    sets all;
} reduce_job;

static void reduce_sets(ref_walk *starts, int64_t first, const void *argument) {
    const reduce_job *job = argument;
    sets s = job->all;
    s.starts = *starts;
    bool exact = !ref_is_float(job->x) && job->function != L2 && s.members.count > 0;
    for (int64_t i = first; i < first + s.starts.count; i++, ref_walk_next(&s.starts)) {
        if (exact)
            ref_store_int(job->y, i, reduce_integers(job->function, job->x, &s));
        else
            ref_store(job->y, i, reduce_floats(job->function, job->x, &s));
    }
}

graft_status graft_ref_reduce(const graft_node *node, const graft_call *call,
                              graft_reason *reason) {
    (void)reason;
    const graft_attr *axes = graft_attr_find(node, "axes");
    reduce_job job = {node->inputs[0], node->outputs[0], CHOICE_OF(node, "function", REDUCTIONS),
                      sets_along(node->inputs[0], axes->ints, axes->count)};
    graft_ref_share(call, &job.all.starts, job.all.members.count, reduce_sets, &job);
    return GRAFT_OK;
}

/* As in NumPy, NaN wins whichever end is wanted. */
static bool beats(const graft_tensor *x, int64_t a, int64_t b, bool largest) {
    if (largest || isnan(ref_load(x, a)) || isnan(ref_load(x, b)))
        return ref_is_above(x, a, b);
    return ref_is_above(x, b, a);
}

graft_status graft_ref_argmax(const graft_node *node, const graft_call *call,
                              graft_reason *reason) {
    (void)reason;
    const graft_tensor *x = node->inputs[0];
    bool last = graft_attr_int(node, "select_last");
    bool largest = graft_attr_int(node, "largest");
    sets s = sets_along(x, graft_attr_ints(node, "axis"), 1);
    int64_t step = s.members.strides[0][0];
    ref_range part = ref_walk_part(call, &s.starts);
    for (int64_t i = part.begin; i < part.end; i++, ref_walk_next(&s.starts)) {
        int64_t best = 0;
        for (int64_t j = 1; j < s.members.count; j++) {
            int64_t holder = s.starts.offsets[0] + best * step;
            int64_t rival = s.starts.offsets[0] + j * step;
            if (last ? !beats(x, holder, rival, largest) : beats(x, rival, holder, largest))
                best = j;
        }
        ref_store_int(node->outputs[0], i, best);
    }
    return GRAFT_OK;
}

graft_status graft_ref_cumsum(const graft_node *node, const graft_call *call,
                              graft_reason *reason) {
    (void)reason;
    const graft_tensor *x = node->inputs[0];
    bool exclusive = graft_attr_int(node, "exclusive");
    bool reverse = graft_attr_int(node, "reverse");
    sets s = sets_along(x, graft_attr_ints(node, "axis"), 1);
    ref_range part = ref_walk_part(call, &s.starts);
    for (int64_t i = part.begin; i < part.end; i++, ref_walk_next(&s.starts)) {
        double sum = 0;
        uint64_t whole_sum = 0;
        for (int64_t j = 0; j < s.members.count; j++) {
            int64_t at = s.starts.offsets[0] +
                         (reverse ? s.members.count - 1 - j : j) * s.members.strides[0][0];
            if (ref_is_float(x)) {
                double next = sum + ref_load(x, at);
                ref_store(node->outputs[0], at, exclusive ? sum : next);
                sum = next;
            } else {
                uint64_t next = whole_sum + (uint64_t)ref_load_int(x, at);
                ref_store_int(node->outputs[0], at, (int64_t)(exclusive ? whole_sum : next));
                whole_sum = next;
            }
        }
    }
    return GRAFT_OK;
}

graft_status graft_ref_softmax(const graft_node *node, const graft_call *call,
                               graft_reason *reason) {
    (void)reason;
    const graft_tensor *x = node->inputs[0];
    bool logarithm = graft_attr_int(node, "log");
    sets s = sets_along(x, graft_attr_ints(node, "axis"), 1);
    int64_t step = s.members.strides[0][0];
    ref_range part = ref_walk_part(call, &s.starts);
    for (int64_t i = part.begin; i < part.end; i++, ref_walk_next(&s.starts)) {
        int64_t first = s.starts.offsets[0];
        double peak = reduce_floats(MAX, x, &s);
        double sum = 0;
        for (int64_t j = 0; j < s.members.count; j++)
            sum += exp(ref_load(x, first + j * step) - peak);
        for (int64_t j = 0; j < s.members.count; j++) {
            double shifted = ref_load(x, first + j * step) - peak;
            ref_store(node->outputs[0], first + j * step,
                      logarithm ? shifted - log(sum) : exp(shifted) / sum);
        }
    }
    return GRAFT_OK;
}

enum { X, SCALE, BIAS, GIVEN_MEAN, GIVEN_VARIANCE };

typedef struct moments {
    double mean, deviation;
} moments;

/* Two passes, since the mean of the squares less the square of the mean loses digits. */
static moments measure(const graft_tensor *x, int64_t first, int64_t count, double epsilon) {
    double sum = 0;
    for (int64_t i = first; i < first + count; i++)
        sum += ref_load(x, i);
    double mean = sum / (double)count;
    double squares = 0;
    for (int64_t i = first; i < first + count; i++) {
        double distance = ref_load(x, i) - mean;
        squares += distance * distance;
    }
    return (moments){mean, sqrt(squares / (double)count + epsilon)};
}

static void normalise(const graft_node *node, int64_t i, moments m, int64_t scale, int64_t bias) {
    double normal = (ref_load(node->inputs[X], i) - m.mean) / m.deviation;
    ref_store(node->outputs[0], i,
              normal * ref_load_or(graft_node_input(node, SCALE), scale, 1) +
                  ref_load_or(graft_node_input(node, BIAS), bias, 0));
}

graft_status graft_ref_batch_norm(const graft_node *node, const graft_call *call,
                                  graft_reason *reason) {
    (void)reason;
    const graft_tensor *x = node->inputs[X];
    double epsilon = graft_attr_float(node, "epsilon");
    int64_t size = ref_span(x, 2, x->rank);
    ref_range part = ref_part(call, graft_element_count(x));
    for (int64_t i = part.begin; i < part.end; i++) {
        int64_t channel = i / size % x->shape[1];
        moments m = {ref_load(node->inputs[GIVEN_MEAN], channel),
                     sqrt(ref_load(node->inputs[GIVEN_VARIANCE], channel) + epsilon)};
        normalise(node, i, m, channel, channel);
    }
    return GRAFT_OK;
}

/* A group may be a whole picture, so its totals must last from one part to the next. */
typedef struct totals {
    double sum, squares;
} totals;

double graft_ref_group_workspace(const graft_node *node) {
    return (double)(node->inputs[X]->shape[0] * graft_attr_int(node, "groups")) * sizeof(totals);
}

graft_status graft_ref_group_norm(const graft_node *node, const graft_call *call,
                                  graft_reason *reason) {
    (void)reason;
    enum { SUMMING, SQUARING, NORMALISING, PASSES };
    const graft_tensor *x = node->inputs[X];
    double epsilon = graft_attr_float(node, "epsilon");
    int64_t plane = ref_span(x, 2, x->rank);
    int64_t size = ref_span(x, 1, x->rank) / graft_attr_int(node, "groups");
    totals *groups = ref_workspace(call);
    if (!call->first_part)
        memset(groups, 0, (size_t)graft_ref_group_workspace(node));
    for (int pass = 0; pass < PASSES; pass++) {
        graft_call own = ref_pass(call, pass, PASSES);
        ref_range part = ref_part(&own, graft_element_count(x));
        for (int64_t i = part.begin; i < part.end; i++) {
            totals *group = &groups[i / size];
            double value = ref_load(x, i), mean = group->sum / (double)size;
            int64_t channel = i / plane % x->shape[1];
            if (pass == SUMMING)
                group->sum += value;
            else if (pass == SQUARING)
                group->squares += (value - mean) * (value - mean);
            else
                normalise(node, i, (moments){mean, sqrt(group->squares / (double)size + epsilon)},
                          channel, channel);
        }
    }
    return GRAFT_OK;
}

graft_status graft_ref_layer_norm(const graft_node *node, const graft_call *call,
                                  graft_reason *reason) {
    (void)reason;
    const graft_tensor *x = node->inputs[X];
    double epsilon = graft_attr_float(node, "epsilon");
    int64_t size = ref_span(x, (int)graft_attr_int(node, "axis"), x->rank);
    ref_walk walk = ref_walk_broadcast(node);
    ref_range rows = ref_part(call, size ? walk.count / size : 0);
    ref_walk_seek(&walk, rows.begin * size);
    for (int64_t first = rows.begin * size; first < rows.end * size; first += size) {
        moments m = measure(x, first, size, epsilon);
        for (int64_t i = first; i < first + size; i++, ref_walk_next(&walk))
            normalise(node, i, m, walk.offsets[SCALE], walk.offsets[BIAS]);
    }
    return GRAFT_OK;
}
