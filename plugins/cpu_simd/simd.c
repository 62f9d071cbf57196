#include "simd.h"

#if defined(__SSE__)
#include <xmmintrin.h>

typedef unsigned float_state;

static float_state enter_float_state(void) {
    enum { FLUSH_TO_ZERO = 0x8000, EXCEPTIONS_MASKED = 0x1f80, DENORMALS_ARE_ZERO = 0x40 };
    float_state saved = _mm_getcsr();
    _mm_setcsr(FLUSH_TO_ZERO | EXCEPTIONS_MASKED | DENORMALS_ARE_ZERO);
    return saved;
}

static void leave_float_state(const float_state *saved) {
    _mm_setcsr(*saved);
}
#elif defined(__aarch64__)
typedef struct float_state {
    uint64_t control, status;
} float_state;

static float_state enter_float_state(void) {
    const uint64_t flush_to_zero = UINT64_C(1) << 24;
    float_state saved;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(saved.control), "=r"(saved.status));
    __asm__ volatile("msr fpcr, %0" : : "r"(flush_to_zero) : "memory");
    return saved;
}

static void leave_float_state(const float_state *saved) {
    __asm__ volatile("msr fpcr, %0\n\tmsr fpsr, %1"
                     :
                     : "r"(saved->control), "r"(saved->status)
                     : "memory");
}
#else
#include <fenv.h>

typedef fenv_t float_state;

/* C has no way to flush denormals. */
static float_state enter_float_state(void) {
    float_state saved;
    (void)fegetenv(&saved);
    (void)fesetenv(FE_DFL_ENV);
    return saved;
}

static void leave_float_state(const float_state *saved) {
    (void)fesetenv(saved);
}
#endif

typedef struct guarded_loop {
    graft_piece_fn *function;
    void *argument;
} guarded_loop;

static void run_guarded(void *argument, size_t piece, uint32_t worker) {
    const guarded_loop *loop = argument;
    float_state saved = enter_float_state();
    loop->function(loop->argument, piece, worker);
    leave_float_state(&saved);
}

void simd_parallel(const graft_workers *workers, size_t pieces, graft_piece_fn *function,
                   void *argument) {
    guarded_loop loop = {function, argument};
    if (pieces == 1)
        run_guarded(&loop, 0, 0);
    else if (pieces > 1)
        workers->parallel_for(workers, pieces, run_guarded, &loop);
}

void *simd_new_kernel(graft_step *step, size_t bytes, simd_kernel head, graft_reason *reason) {
    simd_kernel *kernel = step->allocate(step, bytes);
    if (!kernel) {
        graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for a kernel of %zu bytes", bytes);
        return NULL;
    }
    *kernel = head;
    step->kernel = kernel;
    return kernel;
}
