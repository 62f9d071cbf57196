#include "library.h"

#include "common/shared_library.h"
#include "parts.h"

#ifdef _WIN32
#define LIBRARY_FILE "cudnn64_9.dll"
#else
#define LIBRARY_FILE "libcudnn.so.9"
#endif

enum { VERSION_PER_MAJOR = 10000, VERSION_PER_MINOR = 100, TRACE_BYTES = 4096 };

static graft_status find_calls(dnn_library *library, graft_reason *reason) {
#define CALL(call) {#call, offsetof(dnn_library, call)},
    static const struct {
        const char *symbol;
        size_t offset;
    } calls[] = {DNN_CALLS(CALL)};
#undef CALL
    for (size_t i = 0; i < DNN_COUNT(calls); i++) {
        void *address = shared_library_symbol(library->file, calls[i].symbol);
        if (!address)
            return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                              "cuDNN 9 is not usable: " LIBRARY_FILE " lacks %s", calls[i].symbol);
        memcpy((char *)library + calls[i].offset, (const void *)&address, sizeof address);
    }
    return GRAFT_OK;
}

graft_status dnn_library_find(dnn_library *library, graft_reason *reason) {
    library_failure why;
    library->file = shared_library_open(LIBRARY_FILE, &why);
    if (!library->file)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "cuDNN 9 is missing: %s", why.text);
    return GRAFT_OK;
}

graft_status dnn_library_load(dnn_library *library, graft_reason *reason) {
    graft_status status = dnn_library_find(library, reason);
    if (status != GRAFT_OK)
        return status;
    status = find_calls(library, reason);
    if (status == GRAFT_OK)
        status = dnn_load_parts(library->file, reason);
    if (status != GRAFT_OK) {
        dnn_library_unload(library);
        return status;
    }
    int version = library->version = (int)library->cudnnGetVersion();
    (void)snprintf(library->name, sizeof library->name, "cuDNN %d.%d.%d",
                   version / VERSION_PER_MAJOR, version % VERSION_PER_MAJOR / VERSION_PER_MINOR,
                   version % VERSION_PER_MINOR);
    return GRAFT_OK;
}

void dnn_library_unload(dnn_library *library) {
    shared_library_close(library->file);
    library->file = NULL;
}

/* The account is one condition, or else a paragraph for each engine: a line of JSON, the cause, and
 * then every function that passed the failure on. Each different cause is kept once. */
dnn_complaint dnn_take_complaint(const dnn_library *library) {
    char trace[TRACE_BYTES] = "";
    library->cudnnGetLastErrorString(trace, sizeof trace);
    trace[sizeof trace - 1] = '\0';
    dnn_complaint complaint = {""};
    size_t used = 0;
    bool at_cause = true;
    for (char *next, *line = trace; *line && used < sizeof complaint.text; line = next) {
        char *end = line + strcspn(line, "\n");
        next = *end ? end + 1 : end;
        *end = '\0';
        const char *status = strstr(line, "CUDNN_STATUS_"), *cause = status ? status : line;
        if (at_cause && *line != '{' && !strstr(complaint.text, cause))
            used += (size_t)snprintf(complaint.text + used, sizeof complaint.text - used, "%s%s",
                                     used ? " | " : "", cause);
        at_cause = *line == '{';
    }
    return complaint;
}

static graft_status status_of(cudnnStatus_t result) {
    if (result == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
        result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
        return GRAFT_OUT_OF_MEMORY;
    /* The core offers valid nodes only, so a bad parameter is one that cuDNN has no room for. */
    int category = CUDNN_STATUS_CATEGORY(result);
    return category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM
               ? GRAFT_UNSUPPORTED
               : GRAFT_KERNEL_FAILED;
}

graft_status dnn_check(const dnn_library *library, cudnnStatus_t result, const char *what,
                       graft_reason *reason) {
    if (result == CUDNN_STATUS_SUCCESS)
        return GRAFT_OK;
    dnn_complaint complaint = dnn_take_complaint(library);
    return graft_fail(reason, status_of(result), NULL, "%s gave %s: %s", what,
                      library->cudnnGetErrorString(result),
                      complaint.text[0] ? complaint.text : "cuDNN gives no cause");
}
