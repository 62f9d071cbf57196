/* Recognising activations that an exporter has spelled out. Each is x times a gate of x, and the
 * constant factors may stand anywhere in the product. */
#include "program/rewrite/rules.h"

#include <math.h>

#define SQRT_HALF 0.7071067811865476
#define SQRT_TWO_OVER_PI 0.7978845608028654
#define GELU_CUBIC 0.044715
enum { MOST_FACTORS = 3, DEEPEST = 4 };

typedef struct product {
    double coefficient;
    value *factors[MOST_FACTORS];
    size_t count; /* past the end if there are more */
} product;

/* As near as the type can hold a constant, with room for a last digit that an exporter dropped. */
static bool is_near(double number, double wanted, const value *x) {
    return fabs(number - wanted) <= fabs(wanted) * (x->tensor.dtype == GRAFT_F16 ? 1e-3 : 1e-6);
}

static value *less_offset(const value *of, double offset) {
    double number;
    value *rest = graft_beside_scalar(of, "add", &number);
    return rest && is_near(number, offset, rest) ? rest : NULL;
}

/* Takes `of` apart, but never `x` itself, which may well be a product too. */
static void gather(product *into, value *of, const value *x, int depth) {
    double number;
    value *rest;
    const node *mul = graft_made_by(of, "mul");
    bool opens = of != x && depth < DEEPEST;
    if (opens && (rest = graft_beside_scalar(of, "mul", &number))) {
        into->coefficient *= number;
        gather(into, rest, x, depth + 1);
    } else if (opens && (rest = graft_beside_scalar(of, "div", &number))) {
        into->coefficient /= number;
        gather(into, rest, x, depth + 1);
    } else if (opens && mul) {
        gather(into, input_of(mul, 0), x, depth + 1);
        gather(into, input_of(mul, 1), x, depth + 1);
    } else if (into->count++ < MOST_FACTORS) {
        into->factors[into->count - 1] = of;
    }
}

static product factors_of(value *of, const value *x) {
    product found = {.coefficient = 1};
    gather(&found, of, x, 0);
    return found;
}

static bool is_multiple(value *of, const value *x, size_t power, double coefficient) {
    double exponent;
    product found = factors_of(of, x);
    bool matches = found.count == power;
    for (size_t i = 0; matches && i < power; i++)
        matches = found.factors[i] == x;
    matches |= found.count == 1 && graft_beside_scalar(found.factors[0], "pow", &exponent) == x &&
               exponent == (double)power;
    return matches && is_near(found.coefficient, coefficient, x);
}

static bool has_alpha_beta(const value *of, double alpha, double beta) {
    const graft_node *unary = &of->producer->bound;
    return is_near(graft_attr_float(unary, "alpha"), alpha, of) &&
           is_near(graft_attr_float(unary, "beta"), beta, of);
}

static bool is_gelu_tanh_argument(value *of, const value *x) {
    product found = factors_of(of, x);
    const node *sum = found.count == 1 ? graft_made_by(found.factors[0], "add") : NULL;
    for (size_t side = 0; sum && is_near(found.coefficient, SQRT_TWO_OVER_PI, x) && side < 2;
         side++)
        if (input_of(sum, side) == x && is_multiple(input_of(sum, !side), x, 3, GELU_CUBIC))
            return true;
    return false;
}

static const char *name_gated(const value *x, const value *gate, double coefficient) {
    if (is_near(coefficient, 1, x)) {
        if (graft_argument_of(gate, "sigmoid") == x)
            return "silu";
        if (graft_argument_of(graft_argument_of(gate, "tanh"), "softplus") == x)
            return "mish";
        if (graft_argument_of(gate, "hard_sigmoid") == x && has_alpha_beta(gate, 1.0 / 6, 0.5))
            return "hard_swish";
    }
    if (is_near(coefficient, 1.0 / 6, x) && less_offset(graft_argument_of(gate, "clip"), 3) == x &&
        has_alpha_beta(gate, 0, 6))
        return "hard_swish";
    const value *curve = is_near(coefficient, 0.5, x) ? less_offset(gate, 1) : NULL;
    if (graft_argument_of(curve, "erf") &&
        is_multiple(graft_argument_of(curve, "erf"), x, 1, SQRT_HALF))
        return "gelu";
    if (graft_argument_of(curve, "tanh") &&
        is_gelu_tanh_argument(graft_argument_of(curve, "tanh"), x))
        return "gelu_tanh";
    return NULL;
}

static value *replace(rewriter *work, const char *function, value *x, const graft_attr *attr) {
    return graft_make(work, function, x, NULL, NULL, attr, attr != NULL, work->at);
}

/* Tries as x each value on the way down the product. */
static value *search(rewriter *work, value *x, int depth) {
    product found = factors_of(output_of(work->at), x);
    for (size_t side = 0; depth && found.count == 2 && side < 2; side++) {
        const char *function = found.factors[side] == x
                                   ? name_gated(x, found.factors[!side], found.coefficient)
                                   : NULL;
        if (function)
            return replace(work, function, x, NULL);
    }
    const node *inner = graft_made_by(x, "mul") ? x->producer : graft_made_by(x, "div");
    value *result = NULL;
    for (size_t side = 0; inner && depth < DEEPEST && !result && side < 2; side++)
        result = search(work, input_of(inner, side), depth + 1);
    return result;
}

value *graft_recognise_activation(rewriter *work) {
    value *output = output_of(work->at);
    if (!graft_is_float(output->tensor.dtype))
        return NULL;
    for (size_t side = 0; graft_made_by(output, "max") && side < 2; side++) {
        value *x = input_of(work->at, side);
        double slope = 0;
        if (graft_beside_scalar(input_of(work->at, !side), "mul", &slope) == x && slope > 0 &&
            slope <= 1)
            return replace(work, "leaky_relu", x, &FLOAT("alpha", slope));
    }
    return graft_made_by(output, "mul") || graft_made_by(output, "div") ? search(work, output, 0)
                                                                        : NULL;
}
