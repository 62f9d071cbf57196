/* cpu_simd's entry point, its table, and the choice of an instruction set. */
#include "conv/conv.h"
#include "ops/table.h"

#define FLOATS (GRAFT_BIT(GRAFT_F32) | GRAFT_BIT(GRAFT_F16))
#define CHANNELS_LAST GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST)

static const graft_row rows[] = {
    GRAFT_ROW("conv", FLOATS, 0, CHANNELS_LAST,
              "transposed groups stride dilation padding output_padding"),
    GRAFT_ROW("matmul", FLOATS, 0, 0, "transpose_a transpose_b rank=1..5"),
    SIMD_PLANNED_OPS(SIMD_PLANNED_ROW)};

/* Tests build the plugin around one instruction set, under another name. */
#if defined(SIMD_ONLY_ISA)
extern const simd_isa SIMD_ONLY_ISA;

static const simd_isa *best_isa(void) {
    return &SIMD_ONLY_ISA;
}
#elif defined(__x86_64__)
#include <cpuid.h>

extern const simd_isa simd_isa_avx512, simd_isa_avx2, simd_isa_portable;

static const simd_isa *best_isa(void) {
    enum { AVX_STATE = 0x06, AVX512_STATE = 0xe6 }; /* the registers that the system must save */
    const unsigned basics = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C;
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || (ecx & basics) != basics ||
        !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !(ebx & bit_AVX2))
        return &simd_isa_portable;
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    if ((ebx & bit_AVX512F) && (eax & AVX512_STATE) == AVX512_STATE)
        return &simd_isa_avx512;
    return (eax & AVX_STATE) == AVX_STATE ? &simd_isa_avx2 : &simd_isa_portable;
}
#elif defined(__aarch64__)
extern const simd_isa simd_isa_neon;

static const simd_isa *best_isa(void) {
    return &simd_isa_neon;
}
#else
extern const simd_isa simd_isa_portable;

static const simd_isa *best_isa(void) {
    return &simd_isa_portable;
}
#endif

#ifndef SIMD_PLUGIN_NAME
#define SIMD_PLUGIN_NAME "cpu_simd"
#endif

static graft_status open_session(void *instance, graft_session *session, graft_reason *reason) {
    (void)instance;
    (void)reason;
    const simd_isa *isa = best_isa();
    session->state = (void *)isa;
    session->note = isa->name;
    return GRAFT_OK;
}

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    return (simd_leads_to_conv(step) ? simd_prepare_conv : simd_prepare_planned)(state, step,
                                                                                 reason);
}

static graft_status run(void *kernel, const graft_call *call, graft_reason *reason) {
    const simd_kernel *head = kernel;
    return head->run(head, call, reason);
}

const graft_plugin *graft_plugin_entry(uint32_t abi_version) {
    static const graft_plugin plugin = {
        .size = sizeof plugin,
        .abi_version = GRAFT_ABI_VERSION,
        .name = SIMD_PLUGIN_NAME,
        .version = PACKAGE_VERSION,
        .priority = 100,
        .flags = GRAFT_PLUGIN_FUSES,
        .rows = rows,
        .row_count = sizeof rows / sizeof *rows,
        .prepare = prepare,
        .run = run,
        .open = open_session,
    };
    (void)abi_version;
    return &plugin;
}
