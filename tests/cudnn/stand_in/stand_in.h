/* A stand-in for libcudnn.so.9, for a machine without a GPU.
 *
 * Every descriptor goes to the real library, which checks it, lists engines and makes plans for the
 * emulated GPU's capability, through a device-property descriptor in place of a handle. Only
 * execution is replaced: it computes on the emulator's stream, from the descriptors alone. A call
 * that breaks one of cuDNN's rules counts among the emulator's violations. */
#ifndef STAND_IN_H
#define STAND_IN_H

#pragma GCC visibility push(default)
#include <cudnn_graph.h>
#pragma GCC visibility pop

#include <graft/types.h>

/* Ways in which cuDNN might differ from what the plugin assumes. */
typedef enum stand_in_flaw {
    FLAW_NONE,
    FLAW_SWAPS_PADDING,         /* the padding at the end goes before */
    FLAW_FLIPS_FILTER,          /* convolution in place of cross-correlation */
    FLAW_MIXES_GROUPS,          /* every group reads the first group's inputs */
    FLAW_MIXES_GROUPS_BACKWARD, /* the same, in transposed convolutions alone */
    FLAW_OUTPUT_PADDING_FIRST,  /* output_padding adds to the front */
    FLAW_SKIPS_LAST_SUM,        /* of a fused graph */
    FLAW_SKIPS_NAN,             /* a NaN among finite inputs counts as 0 */
    FLAW_RELU_DROPS_NAN
} stand_in_flaw;

typedef struct stand_in_settings {
    size_t version; /* 0: the real one */
    bool no_handles;
    /* Not 0: a convolution with a value above 1 in this attribute reaches the real library with
     * integer sums, so that the library refuses it, in its own words. */
    cudnnBackendAttributeName_t refused;
    uint32_t added_notes;    /* GRAFT_BITs: numerical notes that every engine gains */
    int64_t added_workspace; /* bytes that every plan gains */
    int64_t broken_engine;   /* not 0: this engine fails to launch */
    long fail_at;            /* not 0: the call with this number, counted in `calls`, fails */
    stand_in_flaw flaw;
    /* How long a run takes on the emulated clock. NULL: 30 ms, so that few engines get timed. */
    long (*microseconds)(int64_t engine);
} stand_in_settings;

typedef struct stand_in_counts {
    long calls;   /* but for those that destroy */
    long objects; /* handles and descriptors alive now */
    long handles, plans, variant_packs, executions;
    uint32_t notes; /* GRAFT_BITs: the real numerical notes of every engine that was executed */
    int64_t engine; /* the last that was */
} stand_in_counts;

GRAFT_EXPORT stand_in_settings *stand_in_setup(void);
GRAFT_EXPORT stand_in_counts *stand_in_count(void);

#endif
