#include "loader/registry.h"

#include "loader/pack.h"

#include <stdlib.h>

/* How a plugin was found. A folder's file that is already loaded is skipped. Those of the default
 * folder ship with a game and are not rebuilt while it runs, so they may stay locked. */
typedef enum origin { NAMED, IN_FOLDER, IN_DEFAULT_FOLDER } origin;

/* The link to the backend of that name, or the one that ends the list. */
static backend **link_to(graft_runtime *runtime, const char *name) {
    backend **link = &runtime->backends;
    while (*link && strcmp(plugin_of(*link)->name, name) != 0)
        link = &(*link)->next;
    return link;
}

static bool comes_before(const graft_plugin *a, const graft_plugin *b) {
    return a->priority != b->priority ? a->priority > b->priority : strcmp(a->name, b->name) < 0;
}

void graft_backend_drop(backend *held) {
    if (--held->holds)
        return;
    module *code = held->module;
    heap *memory = &code->runtime->heap;
    graft_packs_forget(held);
    graft_sessions_close(held);
    graft_heap_give(memory, held);
    graft_module_drop(code);
}

static void unlist(backend *listed) {
    backend **link = &listed->module->runtime->backends;
    while (*link != listed)
        link = &(*link)->next;
    *link = listed->next;
    graft_backend_drop(listed);
}

/* Starts a module and lists it. Takes over the hold on `code`. */
static bool enlist(module *code, const char *path, fault *raised) {
    graft_runtime *runtime = code->runtime;
    backend *added = graft_module_start(code, raised)
                         ? graft_heap_take_zeroed(&runtime->heap, sizeof *added + strlen(path) + 1)
                         : NULL;
    if (!added) {
        graft_module_drop(code);
        return false;
    }
    added->holds = 1;
    added->module = code;
    memcpy(added->path, path, strlen(path) + 1);
    backend **link = &runtime->backends;
    while (*link && comes_before(plugin_of(*link), &code->plugin))
        link = &(*link)->next;
    added->next = *link;
    *link = added;
    return true;
}

static bool add_locked(graft_runtime *runtime, const char *path, graft_plugin_entry_fn *entry,
                       origin found, fault *raised) {
    module *code = graft_module_open(runtime, path, found != IN_DEFAULT_FOLDER, entry, raised);
    if (!code)
        return false;
    const backend *taken = *link_to(runtime, code->plugin.name);
    if (!taken)
        return enlist(code, path, raised);
    bool is_same_file = code->library && code->library == taken->module->library;
    graft_module_drop(code);
    return (found != NAMED && (is_same_file || strcmp(path, taken->path) == 0)) ||
           INVALID(raised, "a plugin named '%s' is already loaded, from %s", plugin_of(taken)->name,
                   taken->path[0] ? taken->path : "the program itself");
}

/* `path` is absolute, so that a reload does not depend on the working directory; or empty. */
static bool add(graft_runtime *runtime, const char *path, graft_plugin_entry_fn *entry,
                origin found, fault *raised) {
    raised->file = entry ? "a linked plugin" : path;
    os_float_state host = graft_os_enter_default_floats();
    graft_os_lock(&runtime->lock);
    bool added = add_locked(runtime, path, entry, found, raised);
    graft_os_unlock(&runtime->lock);
    graft_os_leave_default_floats(host);
    return added;
}

static bool make_absolute(const char *path, char absolute[OS_PATH_MAX], fault *raised) {
    os_cause cause;
    return graft_os_absolute_path(path, absolute, &cause) ||
           RAISE(raised, GRAFT_IO_ERROR, "%.200s: %s", path, cause.text);
}

graft_status graft_plugin_load(graft_runtime *runtime, const char *path, graft_error *error) {
    if (!runtime || !path)
        return graft_null_argument(__func__, error);
    fault raised = {0};
    char absolute[OS_PATH_MAX];
    bool done =
        make_absolute(path, absolute, &raised) && add(runtime, absolute, NULL, NAMED, &raised);
    return graft_conclude(done, &raised, &runtime->heap, error);
}

graft_status graft_plugin_register(graft_runtime *runtime, graft_plugin_entry_fn *entry,
                                   graft_error *error) {
    if (!runtime || !entry)
        return graft_null_argument(__func__, error);
    fault raised = {0};
    return graft_conclude(add(runtime, "", entry, NAMED, &raised), &raised, &runtime->heap, error);
}

/* ---- Folders ---- */

static bool note_broken(graft_runtime *runtime, const char *path, const char *file,
                        const graft_error *why) {
    graft_log(runtime, GRAFT_LOG_WARNING, "%s", why->message);
    for (const broken_plugin *known = graft_broken_plugins(runtime); known; known = known->next)
        if (strcmp(known->why.message, why->message) == 0)
            return true;
    broken_plugin *broken =
        graft_heap_take_zeroed(&runtime->heap, sizeof *broken + strlen(path) + 1);
    if (!broken)
        return false;
    graft_append(broken->name, sizeof broken->name, "%.*s",
                 (int)(strlen(file) - strlen(OS_LIBRARY_SUFFIX)), file);
    broken->why = *why;
    memcpy(broken->path, path, strlen(path) + 1);
    graft_os_lock(&runtime->lock);
    broken->next = runtime->broken;
    runtime->broken = broken;
    graft_os_unlock(&runtime->lock);
    return true;
}

typedef struct folder_scan {
    region memory;
    list files;
    bool out_of_memory;
} folder_scan;

static bool collect_library(void *user, const char *name) {
    folder_scan *scan = user;
    const char *suffix = strrchr(name, '.');
    if (name[0] == '.' || !suffix || OS_COMPARE_NAMES(suffix, OS_LIBRARY_SUFFIX) != 0)
        return true;
    char *copy = graft_region_string(&scan->memory, name);
    scan->out_of_memory = !copy || !graft_list_add(&scan->files, &scan->memory, copy);
    return !scan->out_of_memory;
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool add_from_folder(graft_runtime *runtime, const char *folder, const char *file,
                            origin found, region *from) {
    size_t bytes = strlen(folder) + strlen(file) + sizeof "/";
    char *path = NEW(from, char, bytes);
    if (!path)
        return false;
    graft_append(path, bytes, "%s/%s", folder, file);
    fault raised = {0};
    if (add(runtime, path, NULL, found, &raised))
        return true;
    return raised.status != GRAFT_OK && raised.status != GRAFT_OUT_OF_MEMORY &&
           note_broken(runtime, path, file, &raised.error);
}

static bool add_folder(graft_runtime *runtime, const char *folder, origin found, fault *raised) {
    folder_scan scan = {.memory = {.heap = &runtime->heap}};
    os_cause cause;
    if (!graft_os_list_folder(folder, collect_library, &scan, &cause))
        return RAISE(raised, GRAFT_IO_ERROR, "%s: cannot read the plugin folder: %s", folder,
                     cause.text);
    bool done = !scan.out_of_memory;
    if (scan.files.count)
        qsort(scan.files.items, scan.files.count, sizeof(void *), by_name);
    for (size_t i = 0; done && i < scan.files.count; i++)
        done = add_from_folder(runtime, folder, scan.files.items[i], found, &scan.memory);
    graft_region_clear(&scan.memory);
    return done;
}

graft_status graft_plugin_load_folder(graft_runtime *runtime, const char *folder,
                                      graft_error *error) {
    if (!runtime || !folder)
        return graft_null_argument(__func__, error);
    fault raised = {0};
    char absolute[OS_PATH_MAX];
    bool done = make_absolute(folder, absolute, &raised) &&
                add_folder(runtime, absolute, IN_FOLDER, &raised);
    return graft_conclude(done, &raised, &runtime->heap, error);
}

bool graft_load_default_plugins(graft_runtime *runtime) {
    char folder[OS_PATH_MAX];
    fault raised = {0};
    if (!graft_os_own_path(folder)) {
        graft_append(runtime->searched, sizeof runtime->searched,
                     "; Graft cannot find its own folder");
        return true;
    }
    strrchr(folder, '/')[1] = '\0';
    graft_append(folder, sizeof folder, "graft");
    graft_append(runtime->searched, sizeof runtime->searched, "; Graft looked in %s", folder);
    return add_folder(runtime, folder, IN_DEFAULT_FOLDER, &raised) ||
           raised.status == GRAFT_IO_ERROR;
}

/* ---- Replacing ---- */

static bool unload(backend *listed, fault *raised) {
    (void)raised;
    unlist(listed);
    return true;
}

static bool reload(backend *old, fault *raised) {
    const char *name = plugin_of(old)->name;
    if (!old->path[0] || (plugin_of(old)->flags & GRAFT_PLUGIN_RESIDENT))
        return RAISE(raised, GRAFT_UNSUPPORTED, "plugin '%s' cannot be reloaded: it %s", name,
                     old->path[0] ? "asks to stay resident" : "is linked into the program");
    raised->file = old->path;
    module *code = graft_module_open(old->module->runtime, old->path, true, NULL, raised);
    if (!code)
        return false;
    if (strcmp(code->plugin.name, name) != 0) {
        graft_raise(raised, GRAFT_INVALID, "the file now holds the plugin '%s', not '%s'",
                    code->plugin.name, name);
        graft_module_drop(code);
        return false;
    }
    return enlist(code, old->path, raised) && unload(old, raised);
}

static bool raise_unknown(const graft_runtime *runtime, const char *name, fault *raised) {
    suggestion nearest = {.typed = name};
    for (const backend *listed = runtime->backends; listed; listed = listed->next)
        graft_suggest(&nearest, plugin_of(listed)->name);
    return INVALID(raised, "no plugin named '%s' is loaded%s", name, nearest.hint.text);
}

static graft_status change(graft_runtime *runtime, const char *name,
                           bool (*action)(backend *, fault *), graft_error *error) {
    fault raised = {0};
    os_float_state host = graft_os_enter_default_floats();
    graft_os_lock(&runtime->lock);
    backend *listed = *link_to(runtime, name);
    bool done = listed ? action(listed, &raised) : raise_unknown(runtime, name, &raised);
    graft_os_unlock(&runtime->lock);
    graft_os_leave_default_floats(host);
    return graft_conclude(done, &raised, &runtime->heap, error);
}

graft_status graft_plugin_unload(graft_runtime *runtime, const char *name, graft_error *error) {
    return runtime && name ? change(runtime, name, unload, error)
                           : graft_null_argument(__func__, error);
}

graft_status graft_plugin_reload(graft_runtime *runtime, const char *name, graft_error *error) {
    return runtime && name ? change(runtime, name, reload, error)
                           : graft_null_argument(__func__, error);
}

/* ---- For those who use the list ---- */

bool graft_backends_hold(graft_runtime *runtime, list *held, region *from) {
    graft_os_lock(&runtime->lock);
    backend *listed = runtime->backends;
    for (; listed && graft_list_add(held, from, listed); listed = listed->next)
        listed->holds++;
    graft_os_unlock(&runtime->lock);
    return !listed;
}

void graft_backends_drop(graft_runtime *runtime, const list *held) {
    graft_os_lock(&runtime->lock);
    for (size_t i = 0; i < held->count; i++)
        graft_backend_drop(held->items[i]);
    graft_os_unlock(&runtime->lock);
}

const broken_plugin *graft_broken_plugins(graft_runtime *runtime) {
    graft_os_lock(&runtime->lock);
    const broken_plugin *first = runtime->broken;
    graft_os_unlock(&runtime->lock);
    return first;
}

bool graft_find_custom_op(const list *held, const char *name, graft_op_definition *found) {
    for (size_t i = 0; i < held->count; i++)
        if (graft_module_defines(((backend *)held->items[i])->module, name, found))
            return true;
    return false;
}
