/* cuDNN, loaded at run time, so that the plugin loads on a machine without it. */
#ifndef DNN_LIBRARY_H
#define DNN_LIBRARY_H

#include <cudnn_graph.h>
#include <graft/plugin.h>

#define DNN_COUNT(array) (sizeof(array) / sizeof *(array))

/* clang-format off */
#define DNN_CALLS(X)                                                                               \
    X(cudnnGetVersion) X(cudnnGetErrorString) X(cudnnGetLastErrorString)                           \
    X(cudnnCreate) X(cudnnDestroy) X(cudnnSetStream)                                               \
    X(cudnnBackendCreateDescriptor) X(cudnnBackendDestroyDescriptor) X(cudnnBackendFinalize)       \
    X(cudnnBackendSetAttribute) X(cudnnBackendGetAttribute) X(cudnnBackendExecute)
/* clang-format on */

typedef struct dnn_library {
    void *file;
    int version;   /* 91900 for 9.19.0 */
    char name[32]; /* "cuDNN 9.19.0" */
#define DNN_MEMBER(call) __typeof__(call) *(call);
    DNN_CALLS(DNN_MEMBER)
#undef DNN_MEMBER
} dnn_library;

/* After a failure there is nothing to unload. Finding only shows that cuDNN is installed, at little
 * cost; loading makes it ready for calls. */
graft_status dnn_library_find(dnn_library *library, graft_reason *reason);
graft_status dnn_library_load(dnn_library *library, graft_reason *reason);
void dnn_library_unload(dnn_library *library);

/* cuDNN's own account of its last complaint on this thread, on one line. Reading it clears it. */
typedef struct dnn_complaint {
    char text[256];
} dnn_complaint;

dnn_complaint dnn_take_complaint(const dnn_library *library);

/* Turns the result of `what` into a status, and on failure gives cuDNN's account of it. */
graft_status dnn_check(const dnn_library *library, cudnnStatus_t result, const char *what,
                       graft_reason *reason);

#define DNN_CALL(library, reason, call, ...)                                                       \
    dnn_check(library, (library)->call(__VA_ARGS__), #call, reason)

#endif
