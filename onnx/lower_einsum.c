/* Lowers Einsum to transposes, sums and one matrix product for each further operand. */
#include "lowering.h"

enum { ELLIPSIS = '.', MOST_OPERANDS = 16 };

/* A label for each axis, in a string. */
typedef struct labels {
    char of[2 * GRAFT_MAX_RANK + 1];
} labels;

/* The axes of an ellipsis are held as one, whose sizes are in `ellipsis`. */
typedef struct term {
    onnx_value *value;
    labels axes;
    onnx_value *ellipsis;
} term;

typedef struct equation {
    labels inputs[MOST_OPERANDS];
    labels output;
    size_t count;
} equation;

static int64_t rank_of(const labels *axes) {
    return (int64_t)strlen(axes->of);
}

static bool has(const labels *axes, char label) {
    return strchr(axes->of, label) != NULL;
}

static int64_t axis_of(const labels *axes, char label) {
    return strchr(axes->of, label) - axes->of;
}

/* Drops what does not fit, since a result with that many axes is refused. */
static void append(labels *to, const char *more) {
    for (size_t length = strlen(to->of); *more && length + 1 < sizeof to->of; length++)
        to->of[length] = *more++;
}

static void add_label(labels *to, char label) {
    append(to, (const char[]){label, '\0'});
}

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Reads up to what is not a label. */
static bool parse_labels(const char **text, labels *axes) {
    for (;; ++*text) {
        if (strncmp(*text, "...", 3) == 0 && !has(axes, ELLIPSIS))
            *text += 2;
        else if (!is_letter(**text) && **text != ' ')
            return rank_of(axes) <= GRAFT_MAX_RANK;
        if (**text != ' ')
            add_label(axes, **text);
    }
}

static size_t occurrences(const labels *axes, size_t count, char label) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        for (const char *c = axes[i].of; *c; c++)
            found += *c == label;
    return found;
}

/* Without an arrow, the output has the ellipsis and then the labels that occur once, in order. */
static bool parse(const char *text, equation *parsed) {
    do {
        if (parsed->count == MOST_OPERANDS ||
            !parse_labels(&text, &parsed->inputs[parsed->count++]))
            return false;
    } while (*text == ',' && text++);
    labels written = {0};
    if (strncmp(text, "->", 2) == 0) {
        text += 2;
        if (!parse_labels(&text, &written))
            return false;
    } else {
        add_label(&written, ELLIPSIS);
        for (int label = 'A'; label <= 'z'; label++)
            if (occurrences(parsed->inputs, parsed->count, (char)label) == 1)
                add_label(&written, (char)label);
    }
    for (const char *c = written.of; *c; c++) {
        bool given = occurrences(parsed->inputs, parsed->count, *c);
        if (has(&parsed->output, *c) || (!given && *c != ELLIPSIS))
            return false;
        if (given)
            add_label(&parsed->output, *c);
    }
    return !*text && rank_of(&parsed->output) <= GRAFT_MAX_RANK;
}

/* `order` has the term's labels, each once. */
static void arrange(lowering *l, term *t, const labels *order) {
    int64_t perm[sizeof order->of];
    if (strcmp(t->axes.of, order->of) == 0)
        return;
    for (int64_t i = 0; i < rank_of(order); i++)
        perm[i] = axis_of(&t->axes, order->of[i]);
    t->value = emit_transpose(l, t->value, perm, (size_t)rank_of(order));
    t->axes = *order;
}

static void drop_axis(term *t, int64_t axis) {
    labels rest = {0};
    for (int64_t i = 0; i < rank_of(&t->axes); i++)
        if (i != axis)
            add_label(&rest, t->axes.of[i]);
    t->axes = rest;
}

/* Keeps the elements whose positions along the two axes are equal. */
static void take_diagonal(lowering *l, term *t, int64_t first, int64_t second) {
    onnx_value *positions =
        emit_aligned(l, t->value, emit_iota(l, emit_size(l, t->value, first)), first);
    onnx_value *shape = emit_shape(l, emit_slice_at(l, t->value, second, 0, 1));
    onnx_value *taken = emit(l, "gather_elements", t->value, emit(l, "expand", positions, shape));
    emit_int(l, "axis", second);
    t->value = emit_squeeze(l, taken, second);
    drop_axis(t, second);
}

static term open_term(lowering *l, onnx_value *x, const labels *axes) {
    term t = {x, *axes, NULL};
    if (has(axes, ELLIPSIS)) {
        int64_t start = axis_of(axes, ELLIPSIS);
        int64_t after = rank_of(axes) - start - 1;
        t.ellipsis = emit_sizes(l, x, start, after ? -after : TO_END);
        onnx_value *before = emit_sizes(l, x, 0, start);
        onnx_value *merged = emit_product(l, t.ellipsis);
        t.value = emit_reshape_to(
            l, x, VALUES(before, merged, after ? emit_sizes(l, x, -after, TO_END) : NULL));
    }
    for (int64_t axis = rank_of(axes); axis-- > 0;)
        if (axis_of(&t.axes, t.axes.of[axis]) != axis)
            take_diagonal(l, &t, axis_of(&t.axes, t.axes.of[axis]), axis);
    return t;
}

/* Whether the output has the label, or an operand from `next` on. */
static bool is_needed(const equation *parsed, size_t next, char label) {
    return has(&parsed->output, label) ||
           occurrences(parsed->inputs + next, parsed->count - next, label);
}

/* Sums over the labels that neither `other` nor anything later has. */
static void sum_unneeded(lowering *l, term *t, const labels *other, const equation *parsed,
                         size_t next) {
    for (int64_t axis = rank_of(&t->axes); axis-- > 0;) {
        char label = t->axes.of[axis];
        if (has(other, label) || is_needed(parsed, next, label))
            continue;
        t->value = emit_reduce_axis(l, "sum", t->value, axis);
        t->ellipsis = label == ELLIPSIS ? NULL : t->ellipsis;
        drop_axis(t, axis);
    }
}

/* One side of a matrix product. */
typedef struct factor {
    onnx_value *matrices;
    onnx_value *own_sizes;
    bool summed_first; /* the summed axis is the rows */
} factor;

/* Views a term as matrices of its `own` axes by the `summed` ones, or the other way round if that
 * saves a transpose. The ellipsis is spread out again, so that the product broadcasts it. */
static factor as_matrices(lowering *l, term t, const labels *batch, const labels *own,
                          const labels *summed) {
    labels order = {0};
    append(&order, t.ellipsis ? "." : "");
    int64_t lead = rank_of(&order);
    append(&order, batch->of);
    int64_t rows = rank_of(&order);
    bool summed_first = summed->of[0] && own->of[0] &&
                        axis_of(&t.axes, summed->of[0]) < axis_of(&t.axes, own->of[0]);
    append(&order, (summed_first ? summed : own)->of);
    int64_t columns = rank_of(&order);
    append(&order, (summed_first ? own : summed)->of);
    arrange(l, &t, &order);
    onnx_value *sizes[] = {emit_sizes(l, t.value, rows, columns), NULL, NULL, NULL};
    sizes[1] = emit_sizes(l, t.value, columns, TO_END);
    sizes[2] = emit_product(l, sizes[0]);
    sizes[3] = emit_product(l, sizes[1]);
    onnx_value *batch_sizes = emit_sizes(l, t.value, lead, rows);
    return (factor){
        emit_reshape_to(l, t.value, VALUES(t.ellipsis, batch_sizes, sizes[2], sizes[3])),
        sizes[summed_first], summed_first};
}

static term multiply(lowering *l, term a, term b, const equation *parsed, size_t next) {
    labels batch = {0}, summed = {0}, rows = {0}, columns = {0};
    for (const char *c = a.axes.of; *c; c++) {
        labels *shared = is_needed(parsed, next, *c) ? &batch : &summed;
        if (*c != ELLIPSIS)
            add_label(has(&b.axes, *c) ? shared : &rows, *c);
    }
    for (const char *c = b.axes.of; *c; c++)
        if (*c != ELLIPSIS && !has(&a.axes, *c))
            add_label(&columns, *c);
    factor left = as_matrices(l, a, &batch, &rows, &summed);
    factor right = as_matrices(l, b, &batch, &columns, &summed);
    term product = {.value = emit(l, "matmul", left.matrices, right.matrices)};
    l->principal = l->node;
    emit_flag(l, "transpose_a", left.summed_first);
    emit_flag(l, "transpose_b", !right.summed_first);

    int64_t batch_start = -2 - rank_of(&batch);
    onnx_value *merged = NULL;
    if (a.ellipsis || b.ellipsis) {
        product.ellipsis = emit_sizes(l, product.value, 0, batch_start);
        merged = emit_product(l, product.ellipsis);
        add_label(&product.axes, ELLIPSIS);
    }
    onnx_value *batch_sizes = emit_sizes(l, product.value, batch_start, -2);
    product.value = emit_reshape_to(l, product.value,
                                    VALUES(merged, batch_sizes, left.own_sizes, right.own_sizes));
    append(&product.axes, batch.of);
    append(&product.axes, rows.of);
    append(&product.axes, columns.of);
    return product;
}

static void lower_einsum(lowering *l) {
    const char *text = onnx_or_empty(source_required(l, "equation", KIND_STRING)->s);
    equation parsed = {0};
    if (!parse(text, &parsed) || parsed.count != l->proto->n_input) {
        lower_invalid(l,
                      "the equation \"%s\" is malformed, does not fit the inputs, or has more than "
                      "%d operands or %d axes",
                      text, MOST_OPERANDS, GRAFT_MAX_RANK);
        return;
    }
    term result = open_term(l, source_input(l, 0), &parsed.inputs[0]);
    for (size_t i = 1; i < parsed.count; i++) {
        term next = open_term(l, source_input(l, i), &parsed.inputs[i]);
        sum_unneeded(l, &result, &next.axes, &parsed, i + 1);
        sum_unneeded(l, &next, &result.axes, &parsed, i + 1);
        result = multiply(l, result, next, &parsed, i + 1);
        if (rank_of(&result.axes) > GRAFT_MAX_RANK) {
            lower_refuse(l, "a partial product has more than %d axes: split the equation",
                         GRAFT_MAX_RANK);
            return;
        }
    }
    sum_unneeded(l, &result, &parsed.output, &parsed, parsed.count);
    arrange(l, &result, &parsed.output);
    if (result.ellipsis) {
        int64_t axis = axis_of(&result.axes, ELLIPSIS);
        onnx_value *before = emit_sizes(l, result.value, 0, axis);
        result.value = emit_reshape_to(
            l, result.value,
            VALUES(before, result.ellipsis, emit_sizes(l, result.value, axis + 1, TO_END)));
    }
    emit_result(l, 0, result.value);
}

const lowering_rule onnx_einsum_rules[] = {
    {"Einsum", lower_einsum, NULL, NUMBERS, 1, SIZE_MAX},
    {0},
};
