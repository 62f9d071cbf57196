#include "loader/module.h"
#include "loader/terms.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define END_OF(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

bool graft_check_rows(const graft_row *rows, size_t count, fault *raised) {
    if (count && (!rows || rows->size < END_OF(graft_row, attributes)))
        return INVALID(raised, "its table is missing, or its rows do not begin with their size");
    for (size_t i = 0; i < count; i++) {
        const graft_row *row = graft_sized_at(rows, i);
        if (!row->op)
            return INVALID(raised, "row %zu of its table names no op", i);
        if (row->attributes && !graft_terms_are_well_formed(row->attributes))
            return INVALID(raised, "row %zu of its table has a malformed term in \"%s\"", i,
                           row->attributes);
    }
    return true;
}

static bool read_description(graft_plugin *plugin, const graft_plugin *given, fault *raised) {
    if (!given)
        return RAISE(raised, GRAFT_UNSUPPORTED, "it declines plugin ABI version %d",
                     GRAFT_ABI_VERSION);
    (void)graft_read_sized(plugin, sizeof *plugin, given);
    if (plugin->abi_version > GRAFT_ABI_VERSION)
        return RAISE(raised, GRAFT_UNSUPPORTED,
                     "it needs plugin ABI version %u, but this Graft speaks only version %d",
                     plugin->abi_version, GRAFT_ABI_VERSION);
    if (given->size < END_OF(graft_plugin, run))
        return INVALID(raised, "its graft_plugin struct is too short: size is %u, not at least %zu",
                       given->size, END_OF(graft_plugin, run));
    if (!plugin->abi_version)
        return INVALID(raised, "it does not state its ABI version");
    size_t length = plugin->name ? strspn(plugin->name, NAME_CHARACTERS) : 0;
    if (!length || length >= NAME_MAX_BYTES || plugin->name[length])
        return INVALID(raised, "its name must be 1 to 63 letters, digits, '_' or '-'");
    if (!plugin->prepare || !plugin->run)
        return INVALID(raised, "it lacks the function '%s'", plugin->prepare ? "run" : "prepare");
    if ((plugin->flags & GRAFT_PLUGIN_REFERENCE) && plugin->domain)
        return INVALID(raised, "the reference must work in host memory");
    return graft_check_rows(plugin->rows, plugin->row_count, raised);
}

static graft_plugin_entry_fn *find_entry(module *code, const char *path, bool replaceable,
                                         fault *raised) {
    os_cause cause;
    code->library = graft_os_library_open(path, replaceable, &cause);
    if (!code->library) {
        graft_raise(raised, GRAFT_IO_ERROR, "cannot load the plugin: %s", cause.text);
        return NULL;
    }
    void *symbol = graft_os_library_symbol(code->library, "graft_plugin_entry");
    graft_plugin_entry_fn *entry;
    memcpy(&entry, &symbol, sizeof entry);
    if (!entry)
        graft_raise(raised, GRAFT_INVALID, "not a Graft plugin: it exports no graft_plugin_entry");
    return entry;
}

module *graft_module_open(graft_runtime *runtime, const char *path, bool replaceable,
                          graft_plugin_entry_fn *entry, fault *raised) {
    module *code = graft_heap_take_zeroed(&runtime->heap, sizeof *code);
    if (!code)
        return NULL;
    code->runtime = runtime;
    code->holds = 1;
    entry = entry ? entry : find_entry(code, path, replaceable, raised);
    if (entry && read_description(&code->plugin, entry(GRAFT_ABI_VERSION), raised))
        return code;
    graft_module_drop(code);
    return NULL;
}

bool graft_module_extension(const module *code, const char *id, void *table, size_t bytes) {
    const void *given = code->plugin.extension ? code->plugin.extension(code->instance, id) : NULL;
    return graft_read_sized(table, bytes, given) && given;
}

bool graft_module_defines(const module *code, const char *op, graft_op_definition *found) {
    graft_custom_ops_ext custom;
    graft_module_extension(code, GRAFT_EXT_CUSTOM_OPS, &custom, sizeof custom);
    for (size_t i = 0; i < custom.op_count; i++)
        if (graft_read_sized(found, sizeof *found, graft_sized_at(custom.ops, i)) &&
            strcmp(found->name, op) == 0)
            return true;
    return false;
}

static bool check_device(const module *code, fault *raised) {
    graft_device_ext calls;
    if (!graft_module_extension(code, GRAFT_EXT_DEVICE, &calls, sizeof calls))
        return INVALID(raised, "it names the domain '%s' but lacks the extension " GRAFT_EXT_DEVICE,
                       code->plugin.domain);
    if (!calls.open || !calls.close || !calls.allocate || !calls.release || !calls.queue_create ||
        !calls.queue_destroy || !calls.copy || !calls.wait)
        return INVALID(raised, "its extension " GRAFT_EXT_DEVICE " lacks a function");
    graft_replay_ext replay;
    if (graft_module_extension(code, GRAFT_EXT_REPLAY, &replay, sizeof replay) &&
        (!replay.begin || !replay.end || !replay.replay || !replay.release))
        return INVALID(raised, "its extension " GRAFT_EXT_REPLAY " lacks a function");
    return true;
}

static bool check_custom_ops(const module *code, fault *raised) {
    graft_custom_ops_ext custom;
    (void)graft_module_extension(code, GRAFT_EXT_CUSTOM_OPS, &custom, sizeof custom);
    for (size_t i = 0; i < custom.op_count; i++) {
        graft_op_definition op = {0};
        if (custom.ops)
            (void)graft_read_sized(&op, sizeof op, graft_sized_at(custom.ops, i));
        if (!op.name || !strchr(op.name, '.') || !op.infer || !op.output_count ||
            (op.attr_count && !op.attrs))
            return INVALID(raised,
                           "its custom op %zu needs a size, a name like 'vendor.name', an "
                           "output and the function 'infer'",
                           i);
        for (size_t j = 0; j < op.attr_count; j++)
            if (!op.attrs[j].name || op.attrs[j].type < GRAFT_ATTR_INT ||
                op.attrs[j].type > GRAFT_ATTR_FLOATS)
                return INVALID(raised, "attribute %zu of its op '%s' needs a name and a known type",
                               j, op.name);
    }
    return true;
}

bool graft_module_start(module *code, fault *raised) {
    graft_reason reason = {0};
    graft_status status = code->plugin.create
                              ? code->plugin.create(&code->runtime->host, &code->instance, &reason)
                              : GRAFT_OK;
    if (status != GRAFT_OK) {
        graft_reason_complete(&reason, status);
        return RAISE(raised, status, "it failed to start: %s", reason.text);
    }
    code->started = true;
    return (!code->plugin.domain || check_device(code, raised)) && check_custom_ops(code, raised);
}

void graft_module_drop(module *held) {
    if (--held->holds)
        return;
    if (held->started && held->plugin.destroy)
        held->plugin.destroy(held->instance);
    if (held->library && !(held->plugin.flags & GRAFT_PLUGIN_RESIDENT))
        graft_os_library_close(held->library);
    graft_heap_give(&held->runtime->heap, held);
}
