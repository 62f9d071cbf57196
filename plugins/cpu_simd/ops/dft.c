/* A length with no prime factor above 7 is transformed directly. Any other becomes a convolution of
 * such a length, by Bluestein's method. Swapping the real and imaginary parts, before and after,
 * turns a transform into its inverse. */
#include "fft.h"
#include "ops.h"
#include "program.h"

#include <math.h>

enum { BATCH_FLOATS = 1 << 15, MAX_LENGTH = 1 << 28 };
static const double pi = 3.14159265358979323846;

typedef struct fft {
    size_t length, padded; /* they differ under Bluestein's method */
    float *roots, *chirp, *filter;
} fft;

/* 0 if the length has no factor that a pass can take. With the odd factors first, the highest
 * frequency meets only exact roots, and so stays real for a real signal. */
static size_t next_radix(size_t length) {
    static const uint8_t radices[] = {3, 5, 7, 4, 2};
    for (size_t i = 0; i < sizeof radices; i++)
        if (length % radices[i] == 0)
            return radices[i];
    return 0;
}

static bool is_smooth(size_t length) {
    while (next_radix(length))
        length /= next_radix(length);
    return length == 1;
}

static fft_planes swapped(fft_planes planes) {
    return (fft_planes){planes.imaginary, planes.real};
}

/* Transforms `padded` samples. Passes go back and forth, so `values` and `spare` may change places.
 */
static void run_passes(const simd_isa *isa, const fft *plan, size_t signals, fft_planes *values,
                       fft_planes *spare) {
    fft_pass pass = {plan->padded, signals, .stride = 1, .roots = plan->roots};
    for (; (pass.radix = next_radix(pass.length / pass.stride)); pass.stride *= pass.radix) {
        fft_planes from = *values;
        isa->fft->pass(&pass, from, *spare);
        *values = *spare;
        *spare = from;
    }
}

/* `values` is zero past `length`. Gives where the result is. */
static fft_planes transform(const simd_isa *isa, const fft *plan, size_t signals, fft_planes values,
                            fft_planes spare) {
    if (plan->chirp)
        isa->fft->scale(values, plan->chirp, plan->length, signals);
    run_passes(isa, plan, signals, &values, &spare);
    if (!plan->chirp)
        return values;
    isa->fft->scale(values, plan->filter, plan->padded, signals);
    values = swapped(values);
    run_passes(isa, plan, signals, &values, &spare);
    values = swapped(values);
    isa->fft->scale(values, plan->chirp, plan->length, signals);
    return values;
}

static void set_root(float *pair, uint64_t numerator, uint64_t denominator) {
    double angle = -2 * pi * (double)numerator / (double)denominator;
    pair[0] = (float)cos(angle);
    pair[1] = (float)sin(angle);
}

/* The filter is the transform of the chirp's conjugate, with the inverse's division in it. */
static void make_filter(simd_plan *plan, const fft *made) {
    const graft_host *host = plan->step->host;
    const size_t padded = made->padded;
    float *memory = host->allocate(host, 4 * padded * sizeof *memory);
    if (!memory) {
        plan->status = graft_fail(plan->reason, GRAFT_OUT_OF_MEMORY, NULL,
                                  "no memory for a transform of length %zu", made->length);
        return;
    }
    fft_planes values = {memory, memory + padded};
    fft_planes spare = {memory + 2 * padded, memory + 3 * padded};
    for (size_t k = 0, square = 0; k < made->length; square += 2 * k++ + 1) {
        square -= square < 2 * made->length ? 0 : 2 * made->length; /* a whole turn */
        size_t mirror = k ? padded - k : 0;
        set_root(made->chirp + 2 * k, square, 2 * made->length);
        values.real[k] = values.real[mirror] = made->chirp[2 * k];
        values.imaginary[k] = values.imaginary[mirror] = -made->chirp[2 * k + 1];
    }
    run_passes(plan->isa, made, 1, &values, &spare);
    for (size_t k = 0; k < padded; k++) {
        made->filter[2 * k] = values.real[k] / (float)padded;
        made->filter[2 * k + 1] = values.imaginary[k] / (float)padded;
    }
    host->release(host, memory);
}

static fft plan_fft(simd_plan *plan, size_t length) {
    fft made = {length, .padded = is_smooth(length) ? length : 2 * length - 1};
    while (!is_smooth(made.padded))
        made.padded++;
    made.roots = simd_plan_allocate(plan, 2 * made.padded * sizeof(float));
    for (size_t k = 0; made.roots && k < made.padded; k++)
        set_root(made.roots + 2 * k, k, made.padded);
    if (made.padded == length)
        return made;
    made.chirp = simd_plan_allocate(plan, 2 * length * sizeof(float));
    made.filter = simd_plan_allocate(plan, 2 * made.padded * sizeof(float));
    if (made.filter)
        make_filter(plan, &made);
    return made;
}

/* Both tensors are [outer][samples][inner][parts]. A batch is some signals along `inner`, or along
 * `outer` if that is 1. */
typedef struct dft_stage {
    simd_stage head;
    fft fft;
    const graft_tensor *x, *y;
    int axis;
    size_t inner, across; /* `across` counts the signals that batches are cut from */
    size_t batch;
    bool inverse, onesided;
} dft_stage;

/* The real (0) or imaginary (1) parts of the signals from `first` on. */
static simd_block signals_of(const dft_stage *stage, const graft_tensor *tensor, size_t first,
                             size_t part) {
    size_t parts = tensor->shape[tensor->rank - 1], inner = stage->inner;
    size_t outer_step = tensor->shape[stage->axis] * inner * parts;
    size_t at = first / inner * outer_step + first % inner * parts + part;
    return (simd_block){(char *)tensor->data + at * graft_dtype_size(tensor->dtype), tensor->dtype,
                        inner * parts, inner > 1 ? parts : outer_step};
}

static void read_signals(const dft_stage *stage, const simd_job *job, size_t first, size_t signals,
                         fft_planes to) {
    const size_t length = stage->fft.length;
    const bool mirrored = stage->inverse && stage->onesided;
    const size_t samples =
        simd_min(stage->x->shape[stage->axis], mirrored ? length / 2 + 1 : length);
    for (int part = 0; part < 2; part++) {
        float *plane = part ? to.imaginary : to.real;
        size_t given = part < stage->x->shape[stage->x->rank - 1] ? samples : 0;
        simd_block target = simd_dense_block(plane, GRAFT_F32, signals);
        simd_block source = signals_of(stage, stage->x, first, given ? part : 0);
        if (given)
            job->isa->block->move(&target, &source, given, signals);
        memset(plane + given * signals, 0, (stage->fft.padded - given) * signals * sizeof *plane);
        /* Only the result's real part is kept, so doubling a frequency stands for its mirror. */
        if (mirrored && given > 1)
            simd_scale_floats(job->isa, plane + signals,
                              (simd_min(given, (length + 1) / 2) - 1) * signals, 2);
    }
}

static void run_batch(const dft_stage *stage, const simd_job *job, size_t first, size_t signals) {
    const size_t plane = simd_round_up(stage->fft.padded * stage->batch, job->isa->lanes);
    fft_planes values = {job->local, job->local + plane};
    fft_planes spare = {job->local + 2 * plane, job->local + 3 * plane};
    read_signals(stage, job, first, signals, values);
    values =
        transform(job->isa, &stage->fft, signals, stage->inverse ? swapped(values) : values, spare);
    values = stage->inverse ? swapped(values) : values;
    const size_t samples = stage->y->shape[stage->axis];
    for (int part = 0; part < stage->y->shape[stage->y->rank - 1]; part++) {
        float *result = part ? values.imaginary : values.real;
        if (stage->inverse)
            simd_scale_floats(job->isa, result, samples * signals, 1.0F / (float)stage->fft.length);
        simd_block source = simd_dense_block(result, GRAFT_F32, signals);
        simd_block target = signals_of(stage, stage->y, first, part);
        job->isa->block->move(&target, &source, samples, signals);
    }
}

static void run_dft(const simd_stage *head, const simd_job *job) {
    const dft_stage *stage = (const dft_stage *)head;
    size_t batches = simd_divide_up(stage->across, stage->batch);
    simd_range share = simd_share(head->items, job->piece, job->pieces);
    for (size_t item = share.first; item < share.end; item++) {
        size_t first = item % batches * stage->batch;
        run_batch(stage, job, item / batches * stage->across + first,
                  simd_min(stage->batch, stage->across - first));
    }
}

void simd_plan_dft(simd_plan *plan, const graft_node *node) {
    enum { WORK_PER_SAMPLE = 4 };
    const graft_tensor *x = node->inputs[0];
    int64_t length = graft_attr_int(node, "length");
    if (length > MAX_LENGTH) {
        plan->status = graft_fail(plan->reason, GRAFT_UNSUPPORTED, "length",
                                  "a length above %d is too large", MAX_LENGTH);
        return;
    }
    dft_stage stage = {.fft = plan_fft(plan, length),
                       .x = x,
                       .y = node->outputs[0],
                       .axis = (int)graft_attr_int(node, "axis"),
                       .inverse = graft_attr_int(node, "inverse"),
                       .onesided = graft_attr_int(node, "onesided")};
    simd_split split = simd_split_at(x, stage.axis);
    stage.inner = split.inner / x->shape[x->rank - 1];
    stage.across = stage.inner > 1 ? stage.inner : split.outer;
    stage.batch = simd_min(simd_min(plan->isa->lanes, stage.across),
                           simd_divide_up(BATCH_FLOATS, stage.fft.padded));
    size_t signals = split.outer * stage.inner;
    size_t plane = simd_round_up(stage.fft.padded * stage.batch, plan->isa->lanes);
    stage.head =
        (simd_stage){run_dft, .work = signals * stage.fft.padded * WORK_PER_SAMPLE,
                     .items = signals / stage.across * simd_divide_up(stage.across, stage.batch),
                     .local_bytes = 4 * plane * sizeof(float)};
    plan->all_dense = true;
    plan->step->kernel_name = stage.fft.chirp ? "fft by convolution" : "fft";
    simd_add_stage(plan, &stage, sizeof stage);
}
