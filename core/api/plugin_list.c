/* Describing the plugins to the host. */
#include "loader/registry.h"

static bool add_examples(const list *held, region *from, graft_plugin_info *info) {
    const char **examples = NEW(from, const char *, info->row_count);
    for (size_t i = 0; examples && i < info->row_count; i++) {
        graft_op_definition op;
        examples[i] = graft_find_custom_op(held, info->rows[i]->op, &op) ? op.example : NULL;
    }
    info->examples = examples;
    return examples;
}

static bool describe(backend *listed, bool open_devices, region *from, graft_plugin_info *info) {
    const graft_plugin *plugin = plugin_of(listed);
    const session *opened = open_devices ? graft_session_open(listed, 0) : NULL;
    if (open_devices && !opened)
        return false;
    bool working = opened && opened->status == GRAFT_OK;
    const graft_row *table = working ? opened->answer.rows : plugin->rows;
    size_t row_count = working ? opened->answer.row_count : plugin->row_count;
    const graft_row **rows = NEW(from, const graft_row *, row_count);
    for (size_t i = 0; rows && i < row_count; i++)
        rows[i] = graft_sized_at(table, i);
    const char *note = working ? opened->answer.note : opened ? opened->reason.text : NULL;
    *info = (graft_plugin_info){.size = sizeof *info,
                                .name = plugin->name,
                                .version = plugin->version ? plugin->version : "",
                                .path = listed->path[0] ? listed->path : NULL,
                                .domain = plugin->domain,
                                .priority = plugin->priority,
                                .reference = plugin->flags & GRAFT_PLUGIN_REFERENCE,
                                .available = working || !opened,
                                .reason = note ? note : "",
                                .rows = rows,
                                .row_count = row_count};
    return rows;
}

graft_status graft_plugin_list(graft_runtime *runtime, bool open_devices,
                               void (*visit)(void *user, const graft_plugin_info *info), void *user,
                               graft_error *error) {
    if (!runtime || !visit)
        return graft_null_argument(__func__, error);
    region memory = {.heap = &runtime->heap};
    list held = {0};
    bool done = graft_backends_hold(runtime, &held, &memory);
    /* A host that makes its list of backends from this must not get an opt-in one first. */
    for (size_t turn = 0; done && turn < 2 * held.count; turn++) {
        bool second_pass = turn >= held.count;
        backend *each = held.items[second_pass ? turn - held.count : turn];
        if (((plugin_of(each)->flags & GRAFT_PLUGIN_OPT_IN) != 0) != second_pass)
            continue;
        graft_plugin_info info;
        os_float_state host = graft_os_enter_default_floats();
        done = describe(each, open_devices, &memory, &info) && add_examples(&held, &memory, &info);
        graft_os_leave_default_floats(host);
        if (done)
            visit(user, &info);
    }
    os_float_state host = graft_os_enter_default_floats();
    graft_backends_drop(runtime, &held);
    graft_os_leave_default_floats(host);
    graft_region_clear(&memory);
    for (const broken_plugin *broken = graft_broken_plugins(runtime); done && broken;
         broken = broken->next)
        visit(user, &(graft_plugin_info){.size = sizeof(graft_plugin_info),
                                         .name = broken->name,
                                         .version = "",
                                         .path = broken->path,
                                         .reason = broken->why.message});
    fault raised = {0};
    return graft_conclude(done, &raised, &runtime->heap, error);
}
