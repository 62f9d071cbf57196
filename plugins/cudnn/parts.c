#define _GNU_SOURCE
#include "parts.h"

#include <dlfcn.h>
#include <limits.h>
#include <unistd.h>

#define GRAPH_FILE "libcudnn_graph.so.9"

enum { SEARCH_PATH_BYTES = 16 << 10, CUDA_VERSION_PER_MAJOR = 1000 };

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
static void *open_for(void *owner, const char *name) {
    const int flags = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE;
    char path[PATH_MAX];
    void *loaded = dlopen(name, flags | RTLD_NOLOAD);
    return loaded ? loaded : dlopen(find_file(owner, name, path) ? path : name, flags);
}

static graft_status incomplete(graft_reason *reason) {
    return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "cuDNN 9 is incomplete: %s", dlerror());
}

static graft_status load_cublas(void *graph, graft_reason *reason) {
    void *address = dlsym(graph, "cudnnGetCudartVersion");
    if (!address)
        return incomplete(reason);
    size_t (*cuda_version)(void);
    memcpy((void *)&cuda_version, (const void *)&address, sizeof address);
    char name[NAME_MAX];
    (void)snprintf(name, sizeof name, "libcublasLt.so.%zu",
                   cuda_version() / CUDA_VERSION_PER_MAJOR);
    void *cublas = open_for(graph, name);
    if (!cublas)
        return incomplete(reason);
    (void)dlclose(cublas);
    return GRAFT_OK;
}

graft_status dnn_load_parts(void *library, graft_reason *reason) {
    void *graph = open_for(library, GRAPH_FILE);
    if (!graph)
        return incomplete(reason);
    graft_status status = load_cublas(graph, reason);
    (void)dlclose(graph);
    return status;
}
