#include "shrink.h"

#include <string.h>
#include <time.h>

/* Every step towards a smaller hang waits out a timeout, so those get a fraction of it. */
enum { MOST_TRIALS = 500, HANG_TIMEOUT_DIVISOR = 20 };

typedef struct shrinker {
    builder *builder;
    worker *child;
    recipe *plan;
    test_case *sample;
    verdict *result;
    int trials_left;
    time_t deadline;
} shrinker;

static bool is_spent(const shrinker *s) {
    return !s->trials_left || time(NULL) > s->deadline;
}

static bool same_graph(const test_case *a, const test_case *b) {
    /* The start of the weights is their header, which has their shapes. */
    size_t header = a->weights.bytes - weights_payload(a->weights).bytes;
    return a->precision == b->precision && strcmp(a->json.data, b->json.data) == 0 &&
           a->weights.bytes == b->weights.bytes &&
           (!header || memcmp(a->weights.data, b->weights.data, header) == 0);
}

/* Keeps the value if the case still fails with it. */
static bool try_value(shrinker *s, int index, int64_t value) {
    int64_t *chosen = &s->plan->choices[index].value;
    int64_t old = *chosen;
    *chosen = value;
    bool kept = false;
    if (!is_spent(s) && build_case(s->builder, s->plan)) {
        test_case candidate;
        graph_spec_write(&s->builder->graph, true, &candidate);
        bool hung = s->result->outcome == OUTCOME_HUNG;
        verdict result = {.outcome = OUTCOME_PASSED};
        if (!same_graph(&candidate, s->sample)) {
            s->trials_left--;
            worker_try(s->child, &candidate,
                       s->child->options->timeout / (hung ? HANG_TIMEOUT_DIVISOR : 1), &result);
        }
        kept = result.outcome >= OUTCOME_FAILED && hung == (result.outcome == OUTCOME_HUNG);
        test_case_free(kept ? s->sample : &candidate);
        if (kept)
            *s->sample = candidate;
        if (kept && !hung)
            *s->result = result;
    }
    *chosen = kept ? value : old;
    return kept;
}

/* Tries the simplest value, and then ever smaller steps towards it. */
static bool shrink_choice(shrinker *s, int index) {
    const choice *made = &s->plan->choices[index];
    bool progress = false;
    for (int64_t step = made->value - made->simplest; step && made->value != made->simplest;) {
        if (try_value(s, index, made->value - step)) {
            progress = true;
            step = (made->value - made->simplest) / 2;
        } else {
            step /= 2;
        }
    }
    return progress;
}

void shrink(builder *b, worker *child, recipe *plan, test_case *sample, verdict *result) {
    time_t seconds = 1 + (time_t)child->options->timeout;
    shrinker s = {b, child, plan, sample, result, MOST_TRIALS, time(NULL) + seconds};
    plan->frozen = true;
    /* Later choices add whole nodes and set sizes, so dropping them first makes the rest cheap. */
    for (bool progress = true; progress && !is_spent(&s);) {
        progress = false;
        for (int i = plan->choice_count - 1; i >= 0; i--)
            progress |= shrink_choice(&s, i);
    }
    build_case(b, plan);
}
