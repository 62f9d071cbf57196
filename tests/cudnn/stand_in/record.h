/* What the stand-in hands out as a descriptor: the real one, and all that was set on it. */
#ifndef STAND_IN_RECORD_H
#define STAND_IN_RECORD_H

#include "cuda/emulator/emulator.h"
#include "stand_in.h"

enum { MAX_ENTRIES = 8, MAX_VALUES = 8 };

typedef struct record record;

typedef struct entry {
    cudnnBackendAttributeName_t name;
    int64_t count;
    union {
        int64_t integers[MAX_VALUES];
        void *pointers[MAX_VALUES];
        record *records[MAX_VALUES];
        int enumerator;
        float real;
        bool flag;
    };
} entry;

/* One record refers to another without holding it, so ASan sees one that is destroyed too soon. */
struct record {
    cudnnBackendDescriptorType_t type;
    cudnnBackendDescriptor_t real;
    bool finalised;
    int entry_count;
    entry entries[MAX_ENTRIES];

    const record *graph; /* of heuristics, a configuration or a plan */
    int64_t engine, workspace_bytes;
    uint32_t notes;
};

struct cudnnContext {
    CUcontext context;
    CUstream stream;
    cudnnBackendDescriptor_t device;
};

/* An entry of zeros, if it was never set. */
const entry *entry_of(const record *owner, cudnnBackendAttributeName_t name);

#define ENTRY(owner, name) entry_of(owner, CUDNN_ATTR_##name)
#define CHILD(owner, name) (ENTRY(owner, name)->records[0])

/* Prints and counts a broken rule. */
cudnnStatus_t violation(const char *what);

/* Checks the pack against the plan, and enqueues the computation. */
cudnnStatus_t enqueue_plan(record *plan, const record *pack, CUstream stream);

#endif
