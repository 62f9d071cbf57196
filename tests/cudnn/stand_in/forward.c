/* cuDNN's calls, passed on to the real library. */
#include "record.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sanitizer/lsan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RESULTS = 256, KIB = 1024 };

static stand_in_settings settings;
static stand_in_counts counts;
static void *library;
static _Thread_local const char *own_complaint;

#define COUNT(member, change) __atomic_add_fetch(&counts.member, change, __ATOMIC_RELAXED)

stand_in_settings *stand_in_setup(void) {
    return &settings;
}

stand_in_counts *stand_in_count(void) {
    return &counts;
}

#pragma weak __lsan_enable
#pragma weak __lsan_disable

/* The real library never frees what it loads. A descriptor that leaks still shows, by its record.
 */
static void watch_leaks(bool watch) {
    void (*call)(void) = watch ? __lsan_enable : __lsan_disable;
    if (call)
        call();
}

static void load_library(void) {
    library = dlopen(CUDNN_LIBRARY, RTLD_NOW | RTLD_LOCAL);
}

static void *find_real(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_library);
    void *call = library ? dlsym(library, name) : NULL;
    if (!call) {
        fprintf(stderr, "cuDNN stand-in: no %s in " CUDNN_LIBRARY "\n", name);
        abort();
    }
    return call;
}

#define FIND(call) ((__typeof__(call) *)find_real(#call))
#define REAL(call, ...) leave_real((watch_leaks(false), FIND(call)(__VA_ARGS__)))

static cudnnStatus_t leave_real(cudnnStatus_t status) {
    watch_leaks(true);
    return status;
}

static cudnnStatus_t complain(cudnnStatus_t status, const char *why) {
    own_complaint = why;
    return status;
}

cudnnStatus_t violation(const char *what) {
    fprintf(stderr, "cuDNN stand-in: %s\n", what);
    emulator_count()->violations++;
    return complain(CUDNN_STATUS_BAD_PARAM, what);
}

static CUcontext current_context(void) {
    CUcontext context = NULL;
    return cuCtxGetCurrent(&context) == CUDA_SUCCESS ? context : NULL;
}

/* Begins every call that may be made to fail. `handle` may be NULL. */
static cudnnStatus_t admit(cudnnHandle_t handle) {
    if (COUNT(calls, 1) == settings.fail_at)
        return complain(CUDNN_STATUS_INTERNAL_ERROR, "the test made this call fail");
    if (!current_context() || (handle && handle->context != current_context()))
        return violation("the handle's context is not current");
    return CUDNN_STATUS_SUCCESS;
}

#define TRY(call)                                                                                  \
    do {                                                                                           \
        cudnnStatus_t tried = call;                                                                \
        if (tried != CUDNN_STATUS_SUCCESS)                                                         \
            return tried;                                                                          \
    } while (0)

size_t cudnnGetVersion(void) {
    return settings.version ? settings.version : FIND(cudnnGetVersion)();
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
    return FIND(cudnnGetErrorString)(status);
}

void cudnnGetLastErrorString(char *message, size_t max_size) {
    FIND(cudnnGetLastErrorString)(message, max_size);
    if (own_complaint)
        snprintf(message, max_size, "%s", own_complaint);
    own_complaint = NULL;
}

/* ---- Handles ---- */

/* A T4, an A100, an H100, and for anything else the limits of a consumer card. */
static cudnnBackendDescriptor_t describe_device(int capability) {
    static const struct profile {
        int capability, multiprocessors, blocks, threads, shared_kib, cache_mib;
    } profiles[] = {{75, 40, 16, 1024, 64, 4},
                    {80, 108, 32, 2048, 163, 40},
                    {90, 132, 32, 2048, 227, 50},
                    {0, 170, 24, 1536, 99, 96}};
    const struct profile *gpu = profiles;
    while (gpu->capability && gpu->capability != capability)
        gpu++;
    char json[KIB];
    int length = snprintf(
        json, sizeof json,
        "{\"deviceVer\":%d,\"multiProcessorCount\":%d,\"maxCtasPerSM\":%d,\"maxThreadsPerSM\":%d,"
        "\"maxSharedMemoryPerBlockOptin\":%d,\"l2CacheSize\":%d,"
        "\"reservedSharedMemoryPerBlock\":%d,\"maxSharedMemoryPerBlock\":49152,\"warpSize\":32,"
        "\"maxThreadsPerBlock\":1024,\"maxRegistersPerSM\":65536,\"regsPerBlock\":65536,"
        "\"totalGlobalMem\":17179869184,\"smClockRateKHz\":1700000,\"memClockRateKHz\":2600000,"
        "\"maxBlockSize\":[1024,1024,64],\"maxGridSize\":[2147483647,65535,65535],"
        "\"supportCoopLaunch\":1,\"pciDeviceId\":0,\"isTccDriver\":0,\"cudaDeviceId\":0,"
        "\"driverVer\":%d,\"deviceName\":\"Emulated GPU\"}",
        capability * 10, gpu->multiprocessors, gpu->blocks, gpu->threads, gpu->shared_kib * KIB,
        gpu->cache_mib * KIB * KIB, capability >= 80 ? KIB : 0, CUDA_VERSION);
    cudnnBackendDescriptor_t device = NULL;
    if (REAL(cudnnBackendCreateDescriptor, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &device) ||
        REAL(cudnnBackendSetAttribute, device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
             CUDNN_TYPE_CHAR, length, json) ||
        REAL(cudnnBackendFinalize, device))
        violation("this cuDNN does not take the device's description");
    return device;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    TRY(admit(NULL));
    if (settings.no_handles)
        return complain(CUDNN_STATUS_NOT_INITIALIZED, "no handles");
    *handle = malloc(sizeof **handle);
    if (!*handle)
        return CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
    **handle = (struct cudnnContext){.context = current_context(),
                                     .device = describe_device(emulator_setup()->capability)};
    COUNT(objects, 1);
    COUNT(handles, 1);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    if (handle->context != current_context())
        violation("a handle is destroyed outside its context");
    REAL(cudnnBackendDestroyDescriptor, handle->device);
    free(handle);
    COUNT(objects, -1);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    TRY(admit(handle));
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

/* ---- Descriptors ---- */

const entry *entry_of(const record *owner, cudnnBackendAttributeName_t name) {
    static const entry unset;
    for (int i = 0; i < owner->entry_count; i++)
        if (owner->entries[i].name == name)
            return &owner->entries[i];
    return &unset;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t *descriptor) {
    cudnnBackendDescriptor_t real = NULL;
    TRY(admit(NULL));
    TRY(REAL(cudnnBackendCreateDescriptor, type, &real));
    record *made = malloc(sizeof *made);
    if (!made)
        abort();
    *made = (record){.type = type, .real = real};
    *descriptor = made;
    COUNT(objects, 1);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    cudnnStatus_t status = REAL(cudnnBackendDestroyDescriptor, ((record *)descriptor)->real);
    free(descriptor);
    COUNT(objects, -1);
    return status;
}

static size_t size_of(cudnnBackendAttributeType_t type) {
    switch (type) {
    case CUDNN_TYPE_INT64:
        return sizeof(int64_t);
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
        return sizeof(void *);
    case CUDNN_TYPE_BOOLEAN:
        return sizeof(bool);
    default: /* a float or an enumerator */
        return sizeof(int);
    }
}

static void unwrap(record *const *records, int64_t count, cudnnBackendDescriptor_t *reals) {
    for (int64_t i = 0; i < count; i++)
        reals[i] = records[i]->real;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void *arrayOfElements) {
    record *owner = descriptor;
    TRY(admit(NULL));
    if (elementCount > MAX_VALUES || owner->entry_count == MAX_ENTRIES ||
        attributeType == CUDNN_TYPE_DOUBLE)
        return violation("this setting is not emulated");
    entry *set = &owner->entries[owner->entry_count++];
    *set = (entry){.name = attributeName, .count = elementCount};
    memcpy(set->integers, arrayOfElements, (size_t)elementCount * size_of(attributeType));
    if (attributeType == CUDNN_TYPE_HANDLE)
        return CUDNN_STATUS_SUCCESS;
    cudnnBackendDescriptor_t reals[MAX_VALUES];
    if (attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        unwrap(set->records, elementCount, reals);
        arrayOfElements = reals;
    }
    return REAL(cudnnBackendSetAttribute, owner->real, attributeName, attributeType, elementCount,
                arrayOfElements);
}

static cudnnStatus_t spoil_if_refused(const record *window) {
    const cudnnDataType_t integers = CUDNN_DATA_INT32;
    const entry *values = entry_of(window, settings.refused);
    for (int i = 0; i < values->count; i++)
        if (values->integers[i] > 1)
            return REAL(cudnnBackendSetAttribute, window->real, CUDNN_ATTR_CONVOLUTION_COMP_TYPE,
                        CUDNN_TYPE_DATA_TYPE, 1, &integers);
    return CUDNN_STATUS_SUCCESS;
}

/* Gives heuristics or a plan the device that `handle` stands for. */
static cudnnStatus_t set_device(const record *owner, cudnnBackendAttributeName_t name,
                                cudnnHandle_t handle) {
    if (!handle || handle->context != current_context())
        return violation("planning needs a handle, whose context is current");
    return REAL(cudnnBackendSetAttribute, owner->real, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                &handle->device);
}

static cudnnStatus_t get_real(cudnnBackendDescriptor_t real, cudnnBackendAttributeName_t name,
                              cudnnBackendAttributeType_t type, void *value) {
    int64_t count = 0;
    return REAL(cudnnBackendGetAttribute, real, name, type, 1, &count, value);
}

/* Asks the real library what the plan is made of, and not whoever made it. */
static cudnnStatus_t inspect_plan(record *plan) {
    cudnnBackendDescriptor_t engine = NULL;
    int notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = 0;
    TRY(REAL(cudnnBackendCreateDescriptor, CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine));
    bool failed =
        get_real(CHILD(plan, EXECUTION_PLAN_ENGINE_CONFIG)->real, CUDNN_ATTR_ENGINECFG_ENGINE,
                 CUDNN_TYPE_BACKEND_DESCRIPTOR, &engine) ||
        get_real(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, &plan->engine) ||
        REAL(cudnnBackendGetAttribute, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
             CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT, &count, notes) ||
        get_real(plan->real, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                 &plan->workspace_bytes);
    REAL(cudnnBackendDestroyDescriptor, engine);
    for (int64_t i = 0; i < count; i++)
        plan->notes |= GRAFT_BIT(notes[i]);
    plan->workspace_bytes += settings.added_workspace;
    COUNT(plans, 1);
    return failed ? violation("a finalised plan cannot be read") : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
    record *owner = descriptor;
    bool is_plan = owner->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
    TRY(admit(NULL));
    if (owner->type == CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR) {
        TRY(spoil_if_refused(owner));
    } else if (owner->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
        owner->graph = CHILD(owner, ENGINEHEUR_OPERATION_GRAPH);
        TRY(set_device(owner, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP,
                       ENTRY(owner->graph, OPERATIONGRAPH_HANDLE)->pointers[0]));
    } else if (is_plan) {
        owner->graph = CHILD(owner, EXECUTION_PLAN_ENGINE_CONFIG)->graph;
        TRY(set_device(owner, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP,
                       ENTRY(owner, EXECUTION_PLAN_HANDLE)->pointers[0]));
    }
    TRY(REAL(cudnnBackendFinalize, owner->real));
    owner->finalised = true;
    COUNT(variant_packs, owner->type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    return is_plan ? inspect_plan(owner) : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t *elementCount,
                                       void *arrayOfElements) {
    const record *owner = descriptor;
    TRY(admit(NULL));
    if (attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        cudnnBackendDescriptor_t reals[MAX_RESULTS];
        record *const *results = arrayOfElements;
        if (requestedElementCount > MAX_RESULTS)
            return violation("so many results are not emulated");
        unwrap(results, requestedElementCount, reals);
        for (int64_t i = 0; i < requestedElementCount; i++)
            results[i]->graph = owner->graph;
        return REAL(cudnnBackendGetAttribute, owner->real, attributeName, attributeType,
                    requestedElementCount, elementCount, reals);
    }
    TRY(REAL(cudnnBackendGetAttribute, owner->real, attributeName, attributeType,
             requestedElementCount, elementCount, arrayOfElements));
    if (attributeName == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)
        *(int64_t *)arrayOfElements = owner->workspace_bytes;
    for (int note = 0; attributeType == CUDNN_TYPE_NUMERICAL_NOTE && settings.added_notes >> note;
         note++)
        if ((settings.added_notes & GRAFT_BIT(note)) && *elementCount < requestedElementCount)
            ((int *)arrayOfElements)[(*elementCount)++] = note;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
    record *plan = executionPlan;
    const record *pack = variantPack;
    TRY(admit(handle));
    if (!plan->finalised || !pack->finalised)
        return violation("the plan or the variant pack is not finalised");
    COUNT(executions, 1);
    if (settings.broken_engine && settings.broken_engine == plan->engine)
        return complain(CUDNN_STATUS_EXECUTION_FAILED_CUDART, "the test made this launch fail");
    __atomic_or_fetch(&counts.notes, plan->notes, __ATOMIC_RELAXED);
    __atomic_store_n(&counts.engine, plan->engine, __ATOMIC_RELAXED);
    return enqueue_plan(plan, pack, handle->stream);
}
