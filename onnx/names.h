/* A hash table from names to items, in a job's memory. */
#ifndef GRAFT_ONNX_NAMES_H
#define GRAFT_ONNX_NAMES_H

#include "job.h"

/* Starts as zeros, and must not move. */
typedef struct onnx_names {
    struct onnx_slot *slots;
    size_t capacity;
    size_t count;
} onnx_names;

/* NULL if absent. */
void *onnx_names_find(const onnx_names *names, const char *name);

/* Returns whether it was added: a name keeps its first item. `name` is not copied. */
bool onnx_names_add(onnx_job *job, onnx_names *names, const char *name, void *item);

#endif
