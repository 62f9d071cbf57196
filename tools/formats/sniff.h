/* Tells what a file is from its first bytes, so that one given by mistake can be named. */
#ifndef GRAFT_TOOLS_SNIFF_H
#define GRAFT_TOOLS_SNIFF_H

#include <graft/graft.h>

enum { SNIFF_BYTES = 256 };

typedef enum file_kind {
    KIND_UNKNOWN,
    KIND_NPY,
    KIND_PNG,
    KIND_JPEG,
    KIND_WEBP,
    KIND_WAV,
    KIND_Y4M,
    KIND_JSON,
    KIND_ONNX,
    KIND_FOREIGN /* known, and of no use to the command */
} file_kind;

typedef struct file_type {
    file_kind kind;
    const char *name;   /* completes "this is ..." */
    const char *advice; /* what to do about it, or NULL */
} file_type;

file_type sniff(const unsigned char *bytes, size_t size);

/* The format that an output's name asks for by its ending, or KIND_UNKNOWN. */
file_kind kind_of_name(const char *path);

static inline bool kind_holds_alpha(file_kind kind) {
    return kind == KIND_PNG || kind == KIND_WEBP;
}

static inline bool kind_is_image(file_kind kind) {
    return kind == KIND_PNG || kind == KIND_JPEG || kind == KIND_WEBP;
}

static inline bool kind_is_input(file_kind kind) {
    return kind == KIND_NPY || kind_is_image(kind);
}

/* Says what the file is instead of what was `wanted`, and returns false. */
bool sniff_refuse(const file_type *type, const char *wanted, graft_error *error);

#endif
