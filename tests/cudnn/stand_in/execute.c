/* Computes an operation graph as cuDNN's manual defines it, from the descriptors alone. */
#include "record.h"

#include <graft/half.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_AXES = 3, MAX_RANK = 5, MAX_POINTWISE = 3, NAN_BYTE = 0xff, MICROSECONDS = 30000 };

/* Always of rank 5: sizes of 1 are added at the end. */
typedef struct tensor {
    void *data;
    bool half;
    int64_t id, shape[MAX_RANK], strides[MAX_RANK];
} tensor;

typedef struct pointwise {
    cudnnPointwiseMode_t mode;
    bool keeps_nan;
    tensor addend;
} pointwise;

typedef struct job {
    bool backward, flipped, half_sums, tf32;
    stand_in_flaw flaw;
    float alpha, beta;
    tensor input, filter, output;
    int64_t stride[MAX_AXES], dilation[MAX_AXES], padding[MAX_AXES], padding_after[MAX_AXES];
    int pointwise_count;
    pointwise pointwise[MAX_POINTWISE];
    void *workspace;
    size_t workspace_bytes;
} job;

/* ---- On the emulated device ---- */

static double load(const tensor *from, int64_t offset) {
    return from->half ? graft_f16_to_f32(((const uint16_t *)from->data)[offset])
                      : ((const float *)from->data)[offset];
}

/* An axis of size 1 broadcasts. */
static int64_t offset_at(const tensor *of, const int64_t *at) {
    int64_t offset = 0;
    for (int i = 0; i < MAX_RANK; i++)
        offset += of->shape[i] == 1 ? 0 : at[i] * of->strides[i];
    return offset;
}

/* Steps through a shape, the last axis first; false after the last place. */
static bool advance(int64_t *at, const int64_t *shape, int rank) {
    for (int i = rank - 1; i >= 0; i--) {
        if (++at[i] < shape[i])
            return true;
        at[i] = 0;
    }
    return false;
}

/* Tensor cores keep 10 bits of an f32's fraction. */
static double operand(const job *work, const tensor *from, int64_t offset) {
    enum { DROPPED_BITS = 13 };
    float value = (float)load(from, offset);
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = work->tf32 ? (bits + (1U << (DROPPED_BITS - 1))) >> DROPPED_BITS << DROPPED_BITS : bits;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Where on one axis of the input a tap meets an output, or -1. */
static int64_t source_of(const job *work, int axis, int64_t output, int64_t tap) {
    int64_t stride = work->stride[axis];
    int64_t shift =
        (work->flipped ? work->filter.shape[2 + axis] - 1 - tap : tap) * work->dilation[axis] -
        work->padding[axis];
    int64_t source = !work->backward                  ? output * stride + shift
                     : (output - shift) % stride == 0 ? (output - shift) / stride
                                                      : -1;
    return source >= 0 && source < work->input.shape[2 + axis] ? source : -1;
}

/* The filter is [K, C / groups, ...], where the forward convolution makes K channels from C. */
static double convolve(const job *work, const int64_t *at) {
    const tensor *input = &work->input, *filter = &work->filter;
    int64_t groups = (work->backward ? work->output.shape[1] : input->shape[1]) / filter->shape[1];
    int64_t inputs = input->shape[1] / groups, outputs = work->output.shape[1] / groups;
    int64_t first_input = at[1] / outputs * inputs;
    bool mixes = work->flaw == (work->backward ? FLAW_MIXES_GROUPS_BACKWARD : FLAW_MIXES_GROUPS);
    int64_t from[MAX_RANK] = {at[0], mixes ? 0 : first_input};
    int64_t tap[MAX_RANK] = {work->backward ? first_input : at[1],
                             work->backward ? at[1] % outputs : 0};
    double sum = 0;
    do {
        bool inside = true;
        for (int i = 0; inside && i < MAX_AXES; i++)
            inside = (from[2 + i] = source_of(work, i, at[2 + i], tap[2 + i])) >= 0;
        if (!inside)
            continue;
        int64_t x = offset_at(input, from), w = offset_at(filter, tap);
        for (int64_t i = 0; i < inputs && !isnan(sum); i++) {
            sum += operand(work, input, x + i * input->strides[1]) *
                   operand(work, filter, w + i * filter->strides[!work->backward]);
            sum = work->half_sums ? graft_f16_to_f32(graft_f32_to_f16((float)sum)) : sum;
        }
    } while (!isnan(sum) && advance(tap + 2, filter->shape + 2, MAX_AXES));
    return isnan(sum) && work->flaw == FLAW_SKIPS_NAN && !isnan(load(filter, 0)) ? 0 : sum;
}

static void compute(const void *arguments) {
    const job *work = arguments;
    const tensor *output = &work->output;
    if (work->workspace_bytes)
        memset(work->workspace, NAN_BYTE, work->workspace_bytes);
    int64_t at[MAX_RANK] = {0};
    do {
        int64_t offset = offset_at(output, at);
        double value = work->alpha * convolve(work, at);
        value += work->beta != 0 ? work->beta * load(output, offset) : 0;
        for (int i = 0; i < work->pointwise_count; i++) {
            const pointwise *step = &work->pointwise[i];
            if (step->mode == CUDNN_POINTWISE_ADD)
                value += load(&step->addend, offset_at(&step->addend, at));
            else if (step->keeps_nan ? value < 0 : !(value > 0))
                value = 0;
        }
        if (output->half)
            ((uint16_t *)output->data)[offset] = graft_f32_to_f16((float)value);
        else
            ((float *)output->data)[offset] = (float)value;
    } while (advance(at, output->shape, MAX_RANK));
}

/* ---- On the host: each returns a broken rule, or NULL ---- */

static void widen(int64_t *to, int count, const entry *from, int64_t otherwise) {
    for (int i = 0; i < count; i++)
        to[i] = i < from->count ? from->integers[i] : otherwise;
}

static const char *read_tensor(const record *from, const record *pack, tensor *to) {
    const entry *ids = ENTRY(pack, VARIANT_PACK_UNIQUE_IDS);
    *to = (tensor){.half = ENTRY(from, TENSOR_DATA_TYPE)->enumerator == CUDNN_DATA_HALF,
                   .id = ENTRY(from, TENSOR_UNIQUE_ID)->integers[0]};
    widen(to->shape, MAX_RANK, ENTRY(from, TENSOR_DIMENSIONS), 1);
    widen(to->strides, MAX_RANK, ENTRY(from, TENSOR_STRIDES), 0);
    int matches = 0;
    for (int i = 0; i < ids->count; i++)
        if (ids->integers[i] == to->id) {
            to->data = ENTRY(pack, VARIANT_PACK_DATA_POINTERS)->pointers[i];
            matches++;
        }
    if (ENTRY(from, TENSOR_IS_VIRTUAL)->flag)
        return matches ? "a virtual tensor has an address" : NULL;
    if (matches != 1 || !to->data)
        return "a tensor has no address, or two";
    return (uintptr_t)to->data % (uintptr_t)ENTRY(from, TENSOR_BYTE_ALIGNMENT)->integers[0]
               ? "an address is less aligned than its tensor claims"
               : NULL;
}

static const char *read_convolution(const record *operation, const record *pack, job *work) {
    work->backward =
        operation->type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
#define PART(forward, gradient)                                                                    \
    (work->backward ? ENTRY(operation, OPERATION_CONVOLUTION_BWD_DATA_##gradient)                  \
                    : ENTRY(operation, OPERATION_CONVOLUTION_FORWARD_##forward))
    const record *window = PART(CONV_DESC, CONV_DESC)->records[0];
    work->alpha = PART(ALPHA, ALPHA)->real;
    work->beta = PART(BETA, BETA)->real;
    work->flipped = ENTRY(window, CONVOLUTION_CONV_MODE)->enumerator == CUDNN_CONVOLUTION ||
                    work->flaw == FLAW_FLIPS_FILTER;
    work->half_sums = ENTRY(window, CONVOLUTION_COMP_TYPE)->enumerator == CUDNN_DATA_HALF;
    widen(work->stride, MAX_AXES, ENTRY(window, CONVOLUTION_FILTER_STRIDES), 1);
    widen(work->dilation, MAX_AXES, ENTRY(window, CONVOLUTION_DILATIONS), 1);
    widen(work->padding, MAX_AXES, ENTRY(window, CONVOLUTION_PRE_PADDINGS), 0);
    widen(work->padding_after, MAX_AXES, ENTRY(window, CONVOLUTION_POST_PADDINGS), 0);
    const char *broken = read_tensor(PART(X, DY)->records[0], pack, &work->input);
    broken = broken ? broken : read_tensor(PART(W, W)->records[0], pack, &work->filter);
    return broken ? broken : read_tensor(PART(Y, DX)->records[0], pack, &work->output);
#undef PART
}

static const char *read_pointwise(const record *operation, const record *pack, job *work) {
    const record *function = CHILD(operation, OPERATION_POINTWISE_PW_DESCRIPTOR);
    if (!function || work->pointwise_count == MAX_POINTWISE)
        return "this graph is not emulated";
    pointwise *step = &work->pointwise[work->pointwise_count++];
    step->mode = (cudnnPointwiseMode_t)ENTRY(function, POINTWISE_MODE)->enumerator;
    step->keeps_nan =
        ENTRY(function, POINTWISE_NAN_PROPAGATION)->enumerator == CUDNN_PROPAGATE_NAN &&
        work->flaw != FLAW_RELU_DROPS_NAN;
    if (step->mode != CUDNN_POINTWISE_ADD && step->mode != CUDNN_POINTWISE_RELU_FWD)
        return "this pointwise mode is not emulated";
    if (work->output.data ||
        ENTRY(CHILD(operation, OPERATION_POINTWISE_XDESC), TENSOR_UNIQUE_ID)->integers[0] !=
            work->output.id)
        return "an operation does not take the virtual output of the one before it";
    const record *addend = CHILD(operation, OPERATION_POINTWISE_BDESC);
    const char *broken = addend ? read_tensor(addend, pack, &step->addend) : NULL;
    return broken ? broken
                  : read_tensor(CHILD(operation, OPERATION_POINTWISE_YDESC), pack, &work->output);
}

static void misread(job *work) {
    for (int i = 0; i < MAX_AXES; i++) {
        int64_t reach = (work->input.shape[2 + i] - 1) * work->stride[i] +
                        (work->filter.shape[2 + i] - 1) * work->dilation[i] + 1;
        if (work->flaw == FLAW_SWAPS_PADDING)
            work->padding[i] = work->padding_after[i];
        if (work->flaw == FLAW_OUTPUT_PADDING_FIRST && work->backward)
            work->padding[i] = reach - work->padding_after[i] - work->output.shape[2 + i];
    }
    work->pointwise_count -= work->flaw == FLAW_SKIPS_LAST_SUM && work->pointwise_count > 0;
}

cudnnStatus_t enqueue_plan(record *plan, const record *pack, CUstream stream) {
    const stand_in_settings *settings = stand_in_setup();
    const entry *operations = ENTRY(plan->graph, OPERATIONGRAPH_OPS);
    job work = {.flaw = settings->flaw,
                .workspace = ENTRY(pack, VARIANT_PACK_WORKSPACE)->pointers[0],
                .workspace_bytes = (size_t)plan->workspace_bytes};
    const char *broken = read_convolution(operations->records[0], pack, &work);
    for (int i = 1; !broken && i < operations->count; i++)
        broken = read_pointwise(operations->records[i], pack, &work);
    if (broken || (work.workspace_bytes && !work.workspace))
        return violation(broken ? broken : "the workspace is missing");
    work.tf32 = !work.input.half && (plan->notes & GRAFT_BIT(CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
    misread(&work);
    long duration = settings->microseconds ? settings->microseconds(plan->engine) : MICROSECONDS;
    return emulator_enqueue(stream, compute, &work, sizeof work, duration) == CUDA_SUCCESS
               ? CUDNN_STATUS_SUCCESS
               : CUDNN_STATUS_EXECUTION_FAILED_CUDART;
}
