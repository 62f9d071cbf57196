/* Lowers sequences, which exporters write for a Python list of tensors. A sequence exists only
 * during the import, as a note of where its tensors come from. */
#include "lowering.h"

/* Bounds the work of one node. */
enum { LONGEST_SEQUENCE = 4096 };

typedef struct onnx_sequence {
    /* Either a list that grew at its end, */
    onnx_value *last;
    const struct onnx_sequence *earlier;
    int64_t length;
    /* or the pieces of one tensor, which begin at `starts` along `axis`. */
    onnx_value *whole;
    onnx_value *starts, *ends;
    int64_t axis;
    bool drops_axis;
} sequence;

static const sequence empty;

static void give(lowering *l, size_t index, const sequence *list) {
    onnx_value *output = source_output(l, index);
    l->defined++;
    if (output)
        output->sequence = list;
}

bool lower_pass_sequence(lowering *l, size_t index, const onnx_value *value) {
    if (value->sequence)
        give(l, index, value->sequence);
    return value->sequence;
}

static const sequence *kept(lowering *l, sequence list) {
    sequence *copy = onnx_allocate(&l->graph->job, 1, sizeof *copy);
    if (!copy)
        return &empty;
    *copy = list;
    return copy;
}

static onnx_value *guarded(lowering *l, onnx_value *tensor, onnx_value *holds,
                           onnx_value *failure) {
    onnx_value *selected = emit_with_values(l, "select", VALUES(holds, tensor, failure));
    selected->type = tensor->type;
    return selected;
}

onnx_value *emit_guarded(lowering *l, onnx_value *value, onnx_value *holds, onnx_value *failure) {
    if (!value->sequence)
        return guarded(l, value, holds, failure);
    size_t count = (size_t)value->sequence->length + 1;
    onnx_value *result = onnx_allocate(&l->graph->job, 1, sizeof *result);
    sequence *copy = onnx_allocate(&l->graph->job, count, sizeof *copy);
    if (!copy)
        return &l->spare;
    result->sequence = copy;
    for (const sequence *list = value->sequence; list; list = list->earlier, copy++) {
        *copy = *list;
        copy->earlier = list->earlier ? copy + 1 : NULL;
        copy->last = list->last ? guarded(l, list->last, holds, failure) : NULL;
        copy->whole = list->whole ? guarded(l, list->whole, holds, failure) : NULL;
    }
    return result;
}

static const sequence *input_sequence(lowering *l) {
    const sequence *list = source_input(l, 0)->sequence;
    if (!list)
        lower_refuse(
            l,
            "its sequence is not made in the model: stack the tensors into one before exporting");
    return list ? list : &empty;
}

static const sequence *appended(lowering *l, const sequence *list, onnx_value *tensor) {
    if (list->length < LONGEST_SEQUENCE)
        return kept(l, (sequence){.last = tensor, .earlier = list, .length = list->length + 1});
    lower_refuse(l, "the sequence has more than %d tensors: stack them before exporting",
                 LONGEST_SEQUENCE);
    return list;
}

static void lower_construct(lowering *l) {
    const sequence *list = &empty;
    source_attribute(l, "dtype", KIND_INT);
    for (size_t i = 0; source_input(l, i); i++)
        list = appended(l, list, source_input(l, i));
    give(l, 0, list);
}

static void lower_insert(lowering *l) {
    const sequence *list = input_sequence(l);
    if (list->whole || source_input(l, 2))
        lower_refuse(l, "only appending to a list is supported: use Concat instead");
    give(l, 0, appended(l, list, source_input(l, 1)));
}

/* `split` is one size for all pieces, or a size for each. */
static void lower_split(lowering *l) {
    sequence pieces = {.whole = source_input(l, 0), .axis = source_int(l, "axis", 0)};
    onnx_value *split = source_input(l, 1);
    pieces.drops_axis = !source_int(l, "keepdims", 1) && !split;
    split = split ? emit_cast(l, split, ONNX_I64) : emit_integer(l, 1);
    onnx_value *rounded_up = emit(l, "add", emit_size(l, pieces.whole, pieces.axis), split);
    onnx_value *count = emit(l, "div", emit(l, "sub", rounded_up, emit_index(l, 1)), split);
    onnx_value *equal_sizes = emit(l, "expand", split, count);
    onnx_value *is_list = emit_cast(l, emit_shape(l, emit_shape(l, split)), ONNX_BOOL);
    onnx_value *sizes = emit_with_values(l, "select", VALUES(is_list, split, equal_sizes));
    sizes->type = ONNX_I64;
    pieces.ends = emit(l, "cumsum", sizes, NULL);
    emit_int(l, "axis", 0);
    pieces.starts = emit(l, "sub", pieces.ends, sizes);
    give(l, 0, kept(l, pieces));
}

static onnx_value *piece_at(lowering *l, const sequence *pieces, onnx_value *position) {
    position = emit_reshape(l, position, INTS(1));
    onnx_value *start = emit_gather(l, pieces->starts, position, 0);
    onnx_value *piece = emit_slice(l, pieces->whole, pieces->axis, start,
                                   emit_gather(l, pieces->ends, position, 0));
    return pieces->drops_axis ? emit_squeeze(l, piece, pieces->axis) : piece;
}

static void lower_at(lowering *l) {
    const sequence *list = input_sequence(l);
    if (list->whole) {
        piece_at(l, list, source_input(l, 1));
        return;
    }
    const onnx_tensor *known = source_small(source_input(l, 1));
    if (!known || known->count != 1 || onnx_type_of(known->type)->is_float)
        lower_refuse(l, "its position is not a constant: stack the tensors and use Gather instead");
    if (l->refused || !known)
        return;
    int64_t position = onnx_tensor_integer(known, 0);
    if (position < -list->length || position >= list->length) {
        lower_invalid(l, "the position is outside the sequence");
        return;
    }
    position += position < 0 ? list->length : 0;
    while (list->length > position + 1)
        list = list->earlier;
    emit(l, "identity", list->last, NULL);
}

static void lower_length(lowering *l) {
    const sequence *list = input_sequence(l);
    if (list->whole) {
        emit_element(l, emit_shape(l, list->ends), 0);
        return;
    }
    onnx_value *length = emit_integer(l, list->length);
    emit(l, "identity", length, NULL)->known = length->known;
}

static void lower_concat(lowering *l) {
    const sequence *list = input_sequence(l);
    int64_t axis = source_required(l, "axis", KIND_INT)->i;
    bool stacks = source_int(l, "new_axis", 0);
    size_t count = (size_t)list->length;
    if (!count)
        lower_refuse(
            l, "only a list that was built tensor by tensor is supported: use Concat instead");
    onnx_value **parts = onnx_allocate(&l->graph->job, count, sizeof(onnx_value *));
    if (!parts || !count)
        return;
    onnx_spend(l->graph, count * sizeof(onnx_value *));
    for (; list->length; list = list->earlier)
        parts[list->length - 1] = stacks ? emit_unsqueeze(l, list->last, axis) : list->last;
    emit_result(l, 0, emit_concat(l, axis, parts, count));
}

const lowering_rule onnx_sequence_rules[] = {
    {"SequenceEmpty", lower_construct, NULL, 0, 0, 0},
    {"SequenceConstruct", lower_construct, NULL, ANY_TYPE, 1, SIZE_MAX},
    {"SequenceInsert", lower_insert, NULL, 0, 2, 3},
    {"SplitToSequence", lower_split, NULL, ANY_TYPE, 1, 2},
    {"SequenceAt", lower_at, NULL, 0, 2, 2},
    {"SequenceLength", lower_length, NULL, 0, 1, 1},
    {"ConcatFromSequence", lower_concat, NULL, 0, 1, 1},
    {0},
};
