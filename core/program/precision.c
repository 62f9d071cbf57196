#include "program/precision.h"

#include <math.h>

/* Beside the sensitivities of ops.h. */
enum {
    UNSCALED_INPUT = OP_PHASE << 1, /* an input may be in any unit until it is shifted and scaled */
    FILTERED = OP_PHASE << 2,
    HANDED_OVER = OP_PHASE << 3,
    ACCUMULATED = OP_PHASE << 4,
    BECOMES_STATE = OP_PHASE << 5 /* alone, this needs no f32 */
};
enum { MOST_SQUARES = 256 }; /* that a layer may sum in f16 */
enum { LEAST_FILTER_TAPS = 64 };

#define F16_LARGEST 65504.0
#define F16_LEAST_NORMAL 0x1p-14
#define F16_LARGEST_WHOLE 2048.0 /* past it, f16 skips whole numbers */
#define LEAST_COORDINATE 16.0    /* after the last layer, a larger constant is a position */

typedef struct hazard {
    const char *reason;
} hazard;

static const hazard large = {"a constant, such as a mask or a coordinate, is too large for f16"};
static const hazard tiny = {"a constant, such as an epsilon, is too small for f16"};
static const hazard power = {"a square, power or exponential may overflow f16"};
static const hazard long_sum = {"a long sum may overflow f16"};
static const hazard inverse = {"a reciprocal may overflow f16"};
static const hazard integer = {"integers, such as positions or time steps, lose digits in f16"};
static const hazard cast_up = {"the model itself casts up to f32"};
static const hazard running = {"the rounding of state would add up from run to run"};

static op_numerics numerics_of(const node *each) {
    return each->op->numerics ? each->op->numerics(&each->bound)
                              : (op_numerics){.range = each->op->range};
}

static bool is_f32(const value *of) {
    return of && of->tensor.dtype == GRAFT_F32;
}

static bool is_computed(const value *of) {
    return of && !of->constant;
}

/* Infinities are left out, since f16 has them too. */
static double largest_finite(const value *of) {
    const float *numbers = of->constant->values;
    float largest = 0;
    for (int64_t i = 0, count = graft_element_count(&of->tensor); i < count; i++)
        if (fabsf(numbers[i]) > largest && isfinite(numbers[i]))
            largest = fabsf(numbers[i]);
    return largest;
}

bool graft_swamps_f16(const value *constant_value) {
    return is_f32(constant_value) && largest_finite(constant_value) > F16_LARGEST_WHOLE;
}

static const hazard *hazard_of_size(double size, const node *reader, op_range range) {
    double most = range == OP_LAYER            ? F16_LARGEST
                  : reader->bound.layers_after ? F16_LARGEST_WHOLE
                                               : LEAST_COORDINATE;
    if (size > most && isfinite(size))
        return &large;
    return size > 0 && size < F16_LEAST_NORMAL ? &tiny : NULL;
}

/* The value that this one is a mere rearrangement of. */
static const value *source_of(const value *of) {
    enum { MOST_MOVES = 4 };
    for (int i = 0; i < MOST_MOVES && of->producer && of->producer->bound.input_count == 1 &&
                    numerics_of(of->producer).range == OP_MOVES;
         i++)
        of = input_of(of->producer, 0);
    return of;
}

static bool multiplies_computed(const node *each) {
    return each && numerics_of(each).range == OP_MULTIPLIES && is_computed(input_of(each, 0)) &&
           is_computed(input_of(each, 1));
}

static double terms_per_result(const node *layer) {
    return graft_op_flops(layer->op, &layer->bound) / 2 /
           (double)graft_element_count(&output_of(layer)->tensor);
}

/* Long filters over one signal, which is how exporters spell a short-time Fourier transform. */
static bool is_filter_bank(const node *layer) {
    const graft_tensor *signal = &input_of(layer, 0)->tensor;
    return has_trait(layer, OP_WINDOW) && signal->rank == 3 && signal->shape[1] == 1 &&
           terms_per_result(layer) >= LEAST_FILTER_TAPS;
}

/* What makes a node need all the digits of its inputs, apart from the op's own sensitivity. */
static unsigned sensitivity_passed(const node *each, op_range range) {
    unsigned later = output_of(each)->sensitivity;
    if (each->bound.layers_before) {
        bool mixes =
            range == OP_LAYER || range == OP_NORMALISES || range == OP_AVERAGES || range == OP_SUMS;
        return mixes ? 0 : later;
    }
    /* A first layer may be a table of frequencies, or a transform of coordinates. */
    if (range == OP_LAYER)
        return (later & (OP_STEP | OP_PHASE | HANDED_OVER)) | (is_filter_bank(each) ? FILTERED : 0);
    return later | (range == OP_MOVES || multiplies_computed(each) ? 0 : UNSCALED_INPUT);
}

/* Whether the node computes the next state from this input, which is the present one. */
static bool accumulates(const node *each, op_range range, const value *input) {
    return range != OP_MOVES && range != OP_LAYER &&
           (output_of(each)->sensitivity & BECOMES_STATE) && source_of(input)->is_state;
}

/* Gives all that the node asks of its inputs. */
static unsigned pass_sensitivity_back(const node *reader, op_numerics numerics) {
    unsigned passed = sensitivity_passed(reader, numerics.range);
    unsigned asked = passed;
    for (size_t i = 0; i < reader->bound.input_count; i++) {
        value *input = input_of(reader, i);
        unsigned own = i < COUNT_OF(numerics.sensitivity) ? numerics.sensitivity[i] : 0;
        if (!is_computed(input) || !graft_is_float(input->tensor.dtype))
            continue;
        own |= accumulates(reader, numerics.range, input) ? ACCUMULATED : 0;
        input->sensitivity |= passed | own;
        asked |= own;
        /* Under a root, a sum of products is a variance or a norm. */
        if ((numerics.range == OP_AVERAGES || numerics.range == OP_SUMS) &&
            (output_of(reader)->sensitivity & OP_POLE) && multiplies_computed(input->producer))
            input->hazard = &power;
    }
    return asked;
}

/* What a node's inputs bring to it. */
typedef struct operands {
    const hazard *first, *second;
    const hazard *worst;
    const hazard *of_constants;
    bool has_ordinary; /* a computed input without a hazard */
} operands;

static const hazard *worse(const hazard *a, const hazard *b) {
    return !a || (a == &tiny && b) || b == &cast_up ? b : a;
}

static operands survey(const node *reader, op_range range) {
    operands found = {0};
    if (reader->op->fill && is_f32(output_of(reader)))
        found.worst =
            hazard_of_size(fabs(graft_attr_float(&reader->bound, reader->op->fill)), reader, range);
    for (size_t i = 0; i < reader->bound.input_count; i++) {
        const value *input = input_of(reader, i);
        if (!is_f32(input))
            continue;
        const hazard *own =
            input->constant ? hazard_of_size(largest_finite(input), reader, range) : input->hazard;
        /* A layer's bias may well be next to nothing. */
        own = own == &tiny && range == OP_LAYER && i > 1 ? NULL : own;
        own = worse(own, accumulates(reader, range, input) ? &running : NULL);
        found.first = i == 0 ? own : found.first;
        found.second = i == 1 ? own : found.second;
        found.worst = worse(found.worst, own);
        found.of_constants = worse(found.of_constants, input->constant ? own : NULL);
        found.has_ordinary |= !own && !input->constant;
    }
    return found;
}

/* As of a sine or a sigmoid. */
static bool is_power_of_bounded(const node *each, op_range range) {
    const value *base = input_of(each, 0);
    const value *other = input_of(each, 1);
    return other && (range == OP_GROWS ? other->constant != NULL : other == base) &&
           base->producer && numerics_of(base->producer).range == OP_BOUNDS;
}

static const hazard *hazard_of_result(const node *each, op_range range, const operands *given) {
    const value *a = input_of(each, 0);
    const value *b = input_of(each, 1);
    bool both_computed = is_computed(a) && is_computed(b);
    if (given->worst == &cast_up || range == OP_WIDENS)
        return &cast_up;
    if (is_power_of_bounded(each, range))
        return given->worst;
    /* A long product of a matrix with itself is a Gram matrix, whose diagonal sums squares. */
    if (both_computed && source_of(a) == source_of(b) &&
        (range == OP_MULTIPLIES || (range == OP_LAYER && terms_per_result(each) > MOST_SQUARES)))
        return &power;
    switch (range) {
    case OP_BOUNDS:
    case OP_NORMALISES:
        return NULL;
    case OP_SUMS:
        return worse(given->worst, &long_sum);
    case OP_GROWS:
        return &power;
    case OP_INVERTS:
        return &inverse;
    case OP_COUNTS:
        return &integer;
    case OP_LAYER: /* weights are trained to give results of an ordinary size */
        if (given->first == &integer && given->second == &integer)
            return &long_sum;
        return both_computed && !a->from_constants && !b->from_constants ? given->worst
                                                                         : given->of_constants;
    case OP_DIVIDES: /* by a norm or a total, which is what brings the size back */
        return !is_computed(b)   ? given->worst
               : !is_computed(a) ? &inverse
               : given->second   ? NULL
                                 : given->first;
    case OP_MULTIPLIES: /* by the reciprocal of one, or by a mask that came as integers */
        if ((both_computed && (given->first == &inverse) != (given->second == &inverse)) ||
            (given->worst == &integer && given->has_ordinary && each->bound.layers_before))
            return NULL;
        return given->worst;
    default: /* beside an ordinary number, a tiny one is lost in f32 too */
        return range == OP_KEEPS && given->worst == &tiny && given->has_ordinary ? NULL
                                                                                 : given->worst;
    }
}

static const char *sensitivity_reason(unsigned sensitivity) {
    sensitivity &= ~(unsigned)BECOMES_STATE;
    return sensitivity & HANDED_OVER   ? "it leads to a later stage, which may need every digit"
           : sensitivity & ACCUMULATED ? running.reason
           : sensitivity & FILTERED    ? "in f16, a filter bank would lose its quiet bands"
           : sensitivity & OP_PHASE    ? "it leads to a sine or cosine, which needs every digit"
           : sensitivity & OP_STEP     ? "it leads to a comparison or a rounding"
           : sensitivity & OP_POLE     ? "it leads to a root, a logarithm or a divisor"
           : sensitivity               ? "an input may be of any size until it is scaled"
                                       : NULL;
}

static void pass_hazards_on(node *each) {
    op_numerics numerics = numerics_of(each);
    operands given = survey(each, numerics.range);
    const hazard *met = given.worst;
    bool has_f32 = false;
    for (size_t i = 0; i < each->bound.input_count; i++)
        has_f32 |= is_f32(input_of(each, i));
    for (size_t i = 0; i < each->bound.output_count; i++) {
        value *output = (value *)each->bound.outputs[i];
        output->hazard = is_f32(output)
                             ? worse(output->hazard, hazard_of_result(each, numerics.range, &given))
                             : NULL;
        met = worse(met, output->hazard);
        has_f32 |= is_f32(output);
    }
    each->f32_reason = !has_f32 ? NULL : met ? met->reason : each->f32_reason;
}

/* A later stage is not yet bound, so it may be sensitive in every way. */
static void mark_ports(const program *built) {
    size_t first_handover = built->input_count + built->graph->output_count;
    for (size_t i = built->input_count; i < built->port_count; i++)
        built->port_values[i]->sensitivity |= i >= first_handover        ? HANDED_OVER | OP_STEP
                                              : built->bindings[i].state ? BECOMES_STATE
                                                                         : 0;
}

void graft_choose_precision(program *built) {
    mark_ports(built);
    node *const *nodes = (node **)built->nodes.items;
    for (size_t i = built->nodes.count; i-- > 0;) {
        if (!nodes[i]->live)
            continue;
        op_numerics numerics = numerics_of(nodes[i]);
        unsigned needs = pass_sensitivity_back(nodes[i], numerics);
        needs |= numerics.range == OP_LAYER ? 0 : output_of(nodes[i])->sensitivity;
        nodes[i]->f32_reason = prefers_f16(built) ? sensitivity_reason(needs) : NULL;
    }
    for (size_t i = 0; prefers_f16(built) && i < built->nodes.count; i++) {
        if (!nodes[i]->live)
            continue;
        pass_hazards_on(nodes[i]);
        for (size_t j = 0; nodes[i]->f32_reason && j < nodes[i]->bound.input_count; j++)
            if (input_of(nodes[i], j))
                viewed(input_of(nodes[i], j))->needed_f32 = true;
    }
}
