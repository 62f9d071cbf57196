/* cpu_simd's entry point, its table, and the choice of an instruction set. */
#include "conv/conv.h"
#include "int8/int8.h"
#include "ops/attention.h"
#include "ops/table.h"

#define FLOATS (GRAFT_BIT(GRAFT_F32) | GRAFT_BIT(GRAFT_F16))
#define CHANNELS_LAST GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST)

static const graft_row rows[] = {
    GRAFT_ROW("conv", FLOATS, 0, CHANNELS_LAST,
              "transposed groups stride dilation padding output_padding"),
    GRAFT_ROW("matmul", FLOATS, 0, 0, "transpose_a transpose_b rank=1..5"),
    SIMD_PLANNED_OPS(SIMD_PLANNED_ROW)};

/* Returns from the function, with the kernels for floats and for bytes of these names. */
#define CHOOSE_EXPANDED(floats, bytes)                                                             \
    do {                                                                                           \
        extern const simd_isa simd_isa_##floats;                                                   \
        extern const int8_kernels simd_int8_##bytes;                                               \
        static const simd_isas isas = {&simd_isa_##floats, &simd_int8_##bytes};                    \
        return &isas;                                                                              \
    } while (0)
#define CHOOSE(floats, bytes) CHOOSE_EXPANDED(floats, bytes)

/* Tests build the plugin around one instruction set, under another name. */
#if defined(SIMD_ONLY_ISA)
#ifndef SIMD_ONLY_INT8
#define SIMD_ONLY_INT8 SIMD_ONLY_ISA
#endif

static const simd_isas *best_isas(void) {
    CHOOSE(SIMD_ONLY_ISA, SIMD_ONLY_INT8);
}
#elif defined(__x86_64__)
#include <cpuid.h>

static const simd_isas *best_isas(void) {
    enum { AVX_STATE = 0x06, AVX512_STATE = 0xe6 }; /* the registers that the system must save */
    const unsigned basics = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C;
    const unsigned byte_masks = bit_AVX512BW | bit_AVX512VL;
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || (ecx & basics) != basics ||
        !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !(ebx & bit_AVX2))
        CHOOSE(portable, portable);
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    if ((eax & AVX_STATE) != AVX_STATE)
        CHOOSE(portable, portable);
    if ((ebx & bit_AVX512F) && (eax & AVX512_STATE) == AVX512_STATE) {
        if ((ebx & byte_masks) != byte_masks || !(ecx & bit_AVX512VNNI))
            CHOOSE(avx512, avx2);
        CHOOSE(avx512, avx512vnni);
    }
#ifdef SIMD_HAS_AVX_VNNI
    if (__get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & bit_AVXVNNI))
        CHOOSE(avx2, avxvnni);
#endif
    CHOOSE(avx2, avx2);
}
#elif defined(__aarch64__)
#ifdef __linux__
#include <sys/auxv.h>
#define HAS_DOT_PRODUCTS (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
#elif defined(__ARM_FEATURE_DOTPROD)
#define HAS_DOT_PRODUCTS true
#else
#define HAS_DOT_PRODUCTS false
#endif

static const simd_isas *best_isas(void) {
    if (HAS_DOT_PRODUCTS)
        CHOOSE(neon, neondot);
    CHOOSE(neon, neon);
}
#else
static const simd_isas *best_isas(void) {
    CHOOSE(portable, portable);
}
#endif

#ifndef SIMD_PLUGIN_NAME
#define SIMD_PLUGIN_NAME "cpu_simd"
#endif

typedef struct simd_session {
    simd_isas isas; /* first: it is the session's state */
    simd_isa floats;
    const graft_host *host;
} simd_session;

static graft_status open_session(void *instance, graft_session *session, graft_reason *reason) {
    (void)instance;
    simd_session *own = session->host->allocate(session->host, sizeof *own);
    if (!own)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for a session");
    own->isas = *best_isas();
    own->floats = *own->isas.floats;
    own->isas.floats = &own->floats;
    own->host = session->host;
    simd_fit_to_processor(&own->floats);
    session->state = own;
    session->note = own->floats.name;
    return GRAFT_OK;
}

static void close_session(void *state) {
    simd_session *own = state;
    own->host->release(own->host, own);
}

static bool reads_a_view(const graft_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->view_of)
            return true;
    return false;
}

/* Ends the offer before its first reshape. Kernels that claim its first nodes tell the edges
 * between them by their tensors' addresses alone. */
static void keep_first_run(graft_step *step) {
    size_t count = 1;
    while (count < step->node_count && !reads_a_view(step->nodes[count]))
        count++;
    step->node_count = count;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < step->nodes[i]->output_count; j++) {
            graft_tensor *output = step->nodes[i]->outputs[j];
            if (output && output->last_use >= count)
                output->last_use = UINT32_MAX;
        }
}

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    const simd_isas *isas = state;
    if (simd_leads_to_attention(step))
        return simd_prepare_attention(isas->floats, step, reason);
    if (step->size > offsetof(graft_step, claimed_nodes))
        keep_first_run(step);
    const size_t offered = step->node_count;
    graft_status status;
    step->node_count = simd_fusable_nodes(isas, step);
    if (!simd_prepare_int8(isas, step, &status, reason))
        status = (simd_leads_to_conv(step) ? simd_prepare_conv
                                           : simd_prepare_planned)(isas->floats, step, reason);
    step->node_count = offered;
    return status;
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
        .flags = GRAFT_PLUGIN_FUSES | GRAFT_PLUGIN_FUSES_SUBGRAPHS,
        .rows = rows,
        .row_count = sizeof rows / sizeof *rows,
        .prepare = prepare,
        .run = run,
        .open = open_session,
        .close = close_session,
    };
    (void)abi_version;
    return &plugin;
}
