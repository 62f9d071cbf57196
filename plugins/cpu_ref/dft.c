/* The discrete Fourier transform, by its definition. */
#include "ref.h"

#define TURN 6.28318530717958647692

typedef struct complex_number {
    double real, imaginary;
} complex_number;

typedef struct transform {
    const graft_tensor *x, *y;
    const complex_number *roots; /* of unity, `length` of them */
    int64_t length, terms;
    int64_t size, results, inner; /* the axis in `x` and in `y`, and the numbers within it */
    bool inverse, to_real, from_complex;
} transform;

double graft_ref_dft_workspace(const graft_node *node) {
    return (double)graft_attr_int(node, "length") * sizeof(complex_number);
}

/* Result `k` of the signal whose first number is the input's `first`th. */
static complex_number sum_terms(const transform *t, int64_t first, int64_t k) {
    complex_number sum = {0, 0};
    for (int64_t n = 0, power = 0; n < t->terms; n++) {
        int64_t at = first + n * t->inner;
        double real = ref_load(t->x, t->from_complex ? 2 * at : at);
        double imaginary = t->from_complex ? ref_load(t->x, 2 * at + 1) : 0;
        /* In half a spectrum, each frequency but the two ends stands for its conjugate too. */
        double weight = t->to_real && n > 0 && 2 * n < t->length ? 2 : 1;
        complex_number root = t->roots[power];
        sum.real += weight * (real * root.real - imaginary * root.imaginary);
        sum.imaginary += real * root.imaginary + imaginary * root.real;
        power += power + k < t->length ? k : k - t->length;
    }
    return sum;
}

static void transform_part(ref_walk *part, int64_t first, const void *argument) {
    const transform *t = argument;
    double divisor = t->inverse ? (double)t->length : 1;
    for (int64_t i = first; i < first + part->count; i++) {
        int64_t outer = i / t->inner / t->results;
        complex_number sum =
            sum_terms(t, outer * t->size * t->inner + i % t->inner, i / t->inner % t->results);
        ref_store(t->y, t->to_real ? i : 2 * i, sum.real / divisor);
        if (!t->to_real)
            ref_store(t->y, 2 * i + 1, sum.imaginary / divisor);
    }
}

graft_status graft_ref_dft(const graft_node *node, const graft_call *call, graft_reason *reason) {
    (void)reason;
    const graft_tensor *x = node->inputs[0];
    const graft_tensor *y = node->outputs[0];
    int axis = (int)graft_attr_int(node, "axis");
    complex_number *roots = ref_workspace(call);
    transform t = {x,
                   y,
                   roots,
                   .length = graft_attr_int(node, "length"),
                   .size = x->shape[axis],
                   .results = y->shape[axis],
                   .inner = ref_span(x, axis + 1, x->rank - 1),
                   .inverse = graft_attr_int(node, "inverse"),
                   .to_real = y->shape[y->rank - 1] == 1,
                   .from_complex = x->shape[x->rank - 1] == 2};
    t.terms = ref_clamp(t.size, 0, t.to_real ? t.length / 2 + 1 : t.length);
    for (int64_t i = 0; !call->first_part && i < t.length; i++) {
        double angle = (t.inverse ? TURN : -TURN) * (double)i / (double)t.length;
        /* An exact zero here keeps a real signal's highest frequency real. */
        roots[i] = (complex_number){cos(angle), 2 * i == t.length ? 0 : sin(angle)};
    }
    ref_walk walk = ref_walk_over(y->shape, y->rank - 1);
    graft_ref_share(call, &walk, t.terms, transform_part, &t);
    return GRAFT_OK;
}
