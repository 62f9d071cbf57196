#include "job.h"

#include <stdio.h>

enum { MAX_NODES = 250000 };

/* Under AddressSanitizer each allocation gets a block of its own, so that overruns are seen. */
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define BLOCK_UNITS 1
#endif
#endif
#ifndef BLOCK_UNITS
#define BLOCK_UNITS 8192
#endif

struct onnx_block {
    struct onnx_block *next;
    uint64_t units[];
};

bool onnx_fail(onnx_job *job, graft_status status, const char *format, ...) {
    if (job->status != GRAFT_OK)
        return false;
    job->status = status;
    if (job->name)
        onnx_text_print(&job->message, "%s: ", job->name);
    va_list arguments;
    va_start(arguments, format);
    onnx_text_vprint(&job->message, format, arguments);
    va_end(arguments);
    return false;
}

bool onnx_check_text(onnx_job *job, const onnx_text *text) {
    if (text->failure == GRAFT_OUT_OF_MEMORY)
        return onnx_fail(job, GRAFT_OUT_OF_MEMORY, ONNX_NO_MEMORY);
    return !text->failure ||
           onnx_fail(job, GRAFT_INVALID,
                     "the graph, without its weights, exceeds the limit of %d MiB",
                     ONNX_MAX_TEXT_BYTES >> 20);
}

bool onnx_check_node_count(onnx_job *job, size_t count) {
    return count <= MAX_NODES ||
           onnx_fail(job, GRAFT_INVALID, "the graph exceeds the limit of %d nodes", MAX_NODES);
}

bool onnx_check_depth(onnx_job *job, size_t depth) {
    return depth <= ONNX_MAX_DEPTH ||
           onnx_fail(job, GRAFT_INVALID, "subgraphs and functions exceed the limit of %d levels",
                     ONNX_MAX_DEPTH);
}

void *onnx_allocate_apart(onnx_job *job, size_t size) {
    void *memory = job->status == GRAFT_OK ? job->host->allocate(job->host, size) : NULL;
    if (!memory)
        onnx_fail(job, GRAFT_OUT_OF_MEMORY, ONNX_NO_MEMORY);
    return memory;
}

void *onnx_allocate(onnx_job *job, size_t count, size_t size) {
    if (job->status != GRAFT_OK)
        return NULL;
    bool possible = count <= SIZE_MAX / 2 / size;
    size_t units = possible ? (count * size - (count > 0)) / sizeof(uint64_t) + 1 : SIZE_MAX;
    if (units > job->room) {
        size_t room = units > BLOCK_UNITS ? units : BLOCK_UNITS;
        struct onnx_block *block =
            onnx_allocate_apart(job, possible ? sizeof *block + room * sizeof(uint64_t) : SIZE_MAX);
        if (!block)
            return NULL;
        block->next = job->blocks;
        job->blocks = block;
        job->room = room;
    }
    job->room -= units;
    return job->blocks->units + job->room;
}

const char *onnx_vformat(onnx_job *job, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *string = onnx_allocate(job, size, 1);
    if (string)
        (void)vsnprintf(string, size, format, arguments);
    return string ? string : "";
}

const char *onnx_format(onnx_job *job, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *string = onnx_vformat(job, format, arguments);
    va_end(arguments);
    return string;
}

void onnx_job_free(onnx_job *job) {
    while (job->blocks) {
        struct onnx_block *block = job->blocks;
        job->blocks = block->next;
        job->host->release(job->host, block);
    }
    job->room = 0;
    onnx_text_free(&job->message);
}
