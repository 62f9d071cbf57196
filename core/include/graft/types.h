/* Types that hosts (graft.h) and plugins (plugin.h) share.
 *
 * These rules hold in every Graft header; docs/compatibility.md has the rest.
 * - A struct that begins with `size` grows only at its end. Whoever fills it zeroes it and sets
 *   `size` to its sizeof; a member beyond `size` counts as zero, and zero is always the default.
 *   In an array of them, the first one's `size` is the distance from each to the next.
 * - A struct without `size` never changes.
 * - Enumerations and flags gain values, so expect ones that you do not know.
 * - An enumeration has 32 bits, which its last name ensures, and a bool has 8. Strings, paths among
 *   them, are UTF-8. Every function has the platform's C calling convention. */
#ifndef GRAFT_TYPES_H
#define GRAFT_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* On Windows, define GRAFT_STATIC when compiling Graft or a plugin into a static library, or else
 * the program that links it exports Graft's functions. A host needs no definition. */
#if defined(_WIN32) && !defined(GRAFT_STATIC)
#define GRAFT_EXPORT __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define GRAFT_EXPORT __attribute__((visibility("default")))
#else
#define GRAFT_EXPORT
#endif

#if defined(__MINGW32__) && !defined(__clang__)
#define GRAFT_PRINTF(string, first) __attribute__((format(gnu_printf, string, first)))
#elif defined(__GNUC__)
#define GRAFT_PRINTF(string, first) __attribute__((format(printf, string, first)))
#else
#define GRAFT_PRINTF(string, first)
#endif

/* Of these headers. graft_version gives that of the library. */
#define GRAFT_VERSION_MAJOR 1
#define GRAFT_VERSION_MINOR 1
#define GRAFT_VERSION_PATCH 0

#define GRAFT_MAX_RANK 8

typedef enum graft_status {
    GRAFT_OK = 0,
    GRAFT_PENDING = 1,       /* not a failure: the work is still under way */
    GRAFT_INVALID = 2,       /* a bad argument, file or input value: no backend could do better */
    GRAFT_UNSUPPORTED = 3,   /* valid, but beyond this backend, or beyond every listed one */
    GRAFT_OUT_OF_MEMORY = 4, /* an allocator refused, or the memory limit was reached */
    GRAFT_KERNEL_FAILED = 5, /* one step failed; its device still works */
    GRAFT_DEVICE_LOST = 6,   /* the device and everything in its memory are gone */
    GRAFT_IO_ERROR = 7,      /* a file could not be opened or read */
    GRAFT_CANCELLED = 8,
    GRAFT_DEFERRED = 9,  /* a plugin's answer at prepare: "I can, but prefer a later backend" */
    GRAFT_MISMATCH = 10, /* verification found a result that differs from the reference */
    GRAFT_STATUS_32_BITS = 0x7fffffff
} graft_status;

typedef enum graft_dtype {
    GRAFT_F32 = 1,
    GRAFT_F16 = 2,
    GRAFT_U8 = 3,
    GRAFT_I32 = 4,
    GRAFT_I64 = 5,
    GRAFT_BOOL = 6, /* one byte; written as 0 or 1, and any other value reads as true */
    GRAFT_I8 = 7,   /* since 1.1 */
    GRAFT_DTYPE_32_BITS = 0x7fffffff
} graft_dtype;

/* The types that these headers know run from GRAFT_F32 to this one. */
#define GRAFT_LAST_DTYPE GRAFT_I8

/* The order of a tensor's axes in memory. Shapes are always given in the graph's own order. */
typedef enum graft_layout {
    GRAFT_LAYOUT_PLAIN = 0,         /* row-major: the last axis is innermost */
    GRAFT_LAYOUT_CHANNELS_LAST = 1, /* rank 3 and up: as plain, with axis 1 moved innermost */
    GRAFT_LAYOUT_32_BITS = 0x7fffffff
} graft_layout;

typedef enum graft_precision {
    GRAFT_PRECISION_GRAPH = 0, /* the types that the graph declares */
    GRAFT_PRECISION_F16 = 1,   /* f32 nodes run in f16 on backends that gain from it */
    GRAFT_PRECISION_TF32 = 2,  /* f32 products may be rounded to TF32 */
    GRAFT_PRECISION_32_BITS = 0x7fffffff
} graft_precision;

/* Frames, in place of an f32, f16 or u8 tensor of one image with 1, 3 or 4 channels, first or last.
 * Without a fourth channel, alpha is ignored, and written as opaque. Wider numbers are in the
 * machine's byte order. Floats run from 0 for black to 1 for white, and are never clamped. */
typedef enum graft_pixels {
    GRAFT_PIXELS_NONE = 0,
    GRAFT_PIXELS_RGBA8 = 1,
    GRAFT_PIXELS_BGRA8 = 2,
    GRAFT_PIXELS_RGBA16 = 3,  /* four uint16_t */
    GRAFT_PIXELS_RGB10A2 = 4, /* one uint32_t, with red in its lowest ten bits */
    GRAFT_PIXELS_RGBA16F = 5, /* four f16 */
    GRAFT_PIXELS_R32F = 6,    /* one f32, such as a depth, for a tensor with one channel */
    GRAFT_PIXELS_RGBA32F = 7, /* four f32 */
    GRAFT_PIXELS_32_BITS = 0x7fffffff
} graft_pixels;

/* How far a kernel may stray from float64; docs/accuracy.md gives the bounds. */
typedef enum graft_accuracy {
    GRAFT_ACCURACY_STANDARD = 0,
    GRAFT_ACCURACY_WINOGRAD = 1, /* sums are taken in a transformed space */
    GRAFT_ACCURACY_TF32 = 2,     /* only under GRAFT_PRECISION_TF32 */
    GRAFT_ACCURACY_32_BITS = 0x7fffffff
} graft_accuracy;

typedef enum graft_log_level {
    GRAFT_LOG_DEBUG = 0,   /* detail for whoever writes a plugin */
    GRAFT_LOG_INFO = 1,    /* a node went to a later backend while it was being placed */
    GRAFT_LOG_WARNING = 2, /* a plugin did not load, a kernel failed, a device was lost */
    GRAFT_LOG_LEVEL_32_BITS = 0x7fffffff
} graft_log_level;

/* Makes a member of a set of types, ranks or layouts. */
#define GRAFT_BIT(value) (UINT32_C(1) << (value))

/* One row of a backend's capability table. A node must fit one row in full.
 *
 * `attributes` holds terms separated by spaces. `groups` admits every value of that attribute;
 * `stride=1..2`, `groups=2..` and `function=relu|tanh` admit those values, in every element of a
 * list. An attribute without a term is admitted only at its default. Terms may also limit the
 * properties listed in docs/ops.md, such as `kernel=1..7` or `constant_weights=1`.
 *
 * Later versions add types, layouts and the values of string attributes. So set only the bits that
 * you know, and list a string's values, or else refuse unknown ones in prepare. A node with
 * an i8 operand of any kind fits only a row that sets GRAFT_I8's bit, and no bit without a type. */
typedef struct graft_row {
    uint32_t size;
    const char *op;         /* as plugins see it: "conv", "unary", "vendor.name" */
    uint32_t dtypes;        /* GRAFT_BITs; tests the node's data, not its indices or masks */
    uint32_t ranks;         /* GRAFT_BITs; tests the node's highest rank; 0 admits any */
    uint32_t layouts;       /* GRAFT_BITs of the layouts taken besides the plain one */
    const char *attributes; /* may be NULL */
} graft_row;

/* Bytes per element, or 0 for an unknown type. */
static inline size_t graft_dtype_size(graft_dtype dtype) {
    static const unsigned char sizes[] = {0, 4, 2, 1, 4, 8, 1, 1};
    return (size_t)dtype < sizeof sizes ? sizes[dtype] : 0;
}

/* The type's name in a graph file. */
static inline const char *graft_dtype_name(graft_dtype dtype) {
    static const char names[][8] = {"unknown", "f32", "f16", "u8", "i32", "i64", "bool", "i8"};
    return names[graft_dtype_size(dtype) ? (size_t)dtype : 0];
}

#ifdef __cplusplus
}
#endif
#endif
