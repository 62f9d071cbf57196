#define _GNU_SOURCE
#include "parts.h"

#include "common/shared_library.h"

enum { NAME_BYTES = 64, CUDA_VERSION_PER_MAJOR = 1000 };

#ifdef _WIN32
#define GRAPH_FILE "cudnn_graph64_9.dll"
#define CUBLAS_FILE "cublasLt64_%zu.dll"

static void *open_for(void *owner, const char *name, library_failure *why) {
    (void)owner;
    return shared_library_open(name, why);
}
#else
#include <limits.h>
#include <unistd.h>

#define GRAPH_FILE "libcudnn_graph.so.9"
#define CUBLAS_FILE "libcublasLt.so.%zu"

enum { SEARCH_PATH_BYTES = 16 << 10 };

/* Looks in the folders that `owner` searches, among which are some relative to itself. */
static bool find_file(void *owner, const char *name, char path[PATH_MAX]) {
    union {
        Dl_serinfo list;
        char room[SEARCH_PATH_BYTES];
    } search;
    if (dlinfo(owner, RTLD_DI_SERINFOSIZE, &search) != 0 || search.list.dls_size > sizeof search ||
        dlinfo(owner, RTLD_DI_SERINFO, &search) != 0)
        return false;
    const Dl_serpath *folders = search.list.dls_serpath;
    for (unsigned i = 0; i < search.list.dls_cnt; i++)
        if (snprintf(path, PATH_MAX, "%s/%s", folders[i].dls_name, name) < PATH_MAX &&
            access(path, F_OK) == 0)
            return true;
    return false;
}

/* One that the host has loaded comes first, and the dynamic linker's cache last. */
static void *open_for(void *owner, const char *name, library_failure *why) {
    const int flags = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE;
    char path[PATH_MAX];
    void *part = dlopen(name, flags | RTLD_NOLOAD);
    if (!part && !(part = dlopen(find_file(owner, name, path) ? path : name, flags)))
        (void)snprintf(why->text, sizeof why->text, "%s", dlerror());
    return part;
}
#endif

static graft_status incomplete(const char *why, graft_reason *reason) {
    return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "cuDNN 9 is incomplete: %s", why);
}

static graft_status load_cublas(void *graph, graft_reason *reason) {
    void *address = shared_library_symbol(graph, "cudnnGetCudartVersion");
    if (!address)
        return incomplete(GRAPH_FILE " lacks cudnnGetCudartVersion", reason);
    size_t (*cuda_version)(void);
    memcpy((void *)&cuda_version, (const void *)&address, sizeof address);
    char name[NAME_BYTES];
    (void)snprintf(name, sizeof name, CUBLAS_FILE, cuda_version() / CUDA_VERSION_PER_MAJOR);
    library_failure why;
    void *cublas = open_for(graph, name, &why);
    if (!cublas)
        return incomplete(why.text, reason);
    shared_library_close(cublas);
    return GRAFT_OK;
}

graft_status dnn_load_parts(void *library, graft_reason *reason) {
    library_failure why;
    void *graph = open_for(library, GRAPH_FILE, &why);
    if (!graph)
        return incomplete(why.text, reason);
    graft_status status = load_cublas(graph, reason);
    shared_library_close(graph);
    return status;
}
