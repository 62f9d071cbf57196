/* What the plans need to know of a processor, beyond its instruction set. */
#include "simd.h"

#if defined(__x86_64__)
#include <cpuid.h>

/* Intel and AMD list their caches alike, in different leaves. */
static void read_caches(simd_caches *caches, unsigned leaf) {
    enum { MOST_CACHES = 8, TYPE = 0x1f, INSTRUCTIONS = 2 };
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    for (unsigned i = 0;
         i < MOST_CACHES && __get_cpuid_count(leaf, i, &eax, &ebx, &ecx, &edx) && (eax & TYPE);
         i++) {
        const size_t ways = (ebx >> 22) + 1, partitions = (ebx >> 12 & 0x3ff) + 1;
        const size_t bytes = ways * partitions * ((ebx & 0xfff) + 1) * ((size_t)ecx + 1);
        const unsigned level = eax >> 5 & 7;
        if ((eax & TYPE) != INSTRUCTIONS && level <= 3)
            *(level == 1 ? &caches->first : level == 2 ? &caches->second : &caches->shared) = bytes;
    }
}

static void ask_processor(simd_isa *isa) {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    const bool amd = __get_cpuid(0, &eax, &ebx, &ecx, &edx) && ebx == signature_AMD_ebx;
    read_caches(&isa->caches, amd ? 0x8000001d : 4);
    /* AMD's cores add in pipes of their own, where Intel's take a multiplier's turn. */
    if (!amd && strcmp(isa->name, "avx512") == 0)
        isa->pairs = NULL;
}
#else
static void ask_processor(simd_isa *isa) {
    (void)isa;
}
#endif

static size_t within(size_t bytes, size_t least, size_t most) {
    return simd_min(simd_max(bytes, least), most);
}

/* A virtual machine may report anything, and a large shared cache has many other users. */
void simd_fit_to_processor(simd_isa *isa) {
    simd_caches *caches = &isa->caches;
    *caches = (simd_caches){32 << 10, 512 << 10, 32 << 20};
    ask_processor(isa);
    caches->first = within(caches->first, 32 << 10, 64 << 10);
    caches->second = within(caches->second, 256 << 10, 2 << 20);
    caches->shared = within(caches->shared, 4 << 20, 32 << 20);
}
