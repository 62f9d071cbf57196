/* An executor's backend order, and opening each backend when the order first reaches it. */
#include "executor.h"

static void explain_absence(graft_executor *made, candidate *missing, const char *option) {
    suggestion nearest = {.typed = missing->name};
    for (size_t i = 0; i < made->held.count; i++)
        graft_suggest(&nearest, plugin_of(made->held.items[i])->name);
    bool is_slip = nearest.hint.text[0] && nearest.distance <= 2;
    missing->reached = missing->logged = true;
    missing->status = GRAFT_UNSUPPORTED;
    graft_append(missing->why.text, sizeof missing->why.text,
                 "no plugin of that name is loaded%s%s", is_slip ? "" : made->runtime->searched,
                 nearest.hint.text);
    for (const broken_plugin *broken = graft_broken_plugins(made->runtime); broken;
         broken = broken->next) {
        if (strcmp(broken->name, missing->name) == 0) {
            missing->why.text[0] = '\0';
            graft_append(missing->why.text, sizeof missing->why.text, "%s", broken->why.message);
        }
    }
    graft_log(made->runtime, GRAFT_LOG_WARNING, "the option '%s' names '%.100s': %s", option,
              missing->name, missing->why.text);
}

static candidate *find_candidate(const graft_executor *executor, const char *name) {
    for (size_t i = 0; i < executor->candidates.count; i++)
        if (strcmp(((candidate *)executor->candidates.items[i])->name, name) == 0)
            return executor->candidates.items[i];
    return NULL;
}

static backend *find_held(const graft_executor *made, const char *name) {
    for (size_t i = 0; i < made->held.count; i++)
        if (strcmp(plugin_of(made->held.items[i])->name, name) == 0)
            return made->held.items[i];
    return NULL;
}

static bool add_candidate(graft_executor *made, const char *name, const char *option) {
    if (find_candidate(made, name))
        return true;
    candidate *added = NEW(&made->memory, candidate, 1);
    if (!added)
        return false;
    added->name = name;
    added->backend = find_held(made, name);
    if (!added->backend)
        explain_absence(made, added, option);
    return graft_list_add(&made->candidates, &made->memory, added);
}

static bool add_listed(graft_executor *made, fault *raised) {
    for (const char *rest = made->options.backends; *(rest += strspn(rest, ", "));) {
        size_t length = strcspn(rest, ", ");
        char *name = NEW(&made->memory, char, length + 1);
        if (!name || !add_candidate(made, memcpy(name, rest, length), "backends"))
            return false;
        rest += length;
    }
    for (size_t i = 0; !made->options.backends[0] && i < made->held.count; i++)
        if (!add_candidate(made, plugin_of(made->held.items[i])->name, "backends"))
            return false;
    return made->candidates.count || !made->options.backends[0] ||
           INVALID(raised, "the list of backends '%s' names none", made->options.backends);
}

/* A rule that names no plugin denies nothing. At the end of the order, the name is told of like one
 * in the list. */
static bool add_unknown_denied(graft_executor *made) {
    for (size_t i = 0; i < made->deny_rules.count; i++) {
        const char *name = ((const deny_rule *)made->deny_rules.items[i])->backend;
        if (strcmp(name, "*") != 0 && !find_held(made, name) && !add_candidate(made, name, "deny"))
            return false;
    }
    return true;
}

static bool raise_no_plugins(graft_runtime *runtime, fault *raised) {
    graft_raise(raised, GRAFT_UNSUPPORTED, "no plugin is loaded%s", runtime->searched);
    for (const broken_plugin *broken = graft_broken_plugins(runtime); broken; broken = broken->next)
        graft_append(raised->error.message, sizeof raised->error, "\n  %s", broken->why.message);
    return false;
}

static bool serves_a_binding(const graft_executor *made, const char *domain) {
    for (size_t i = 0; domain && i < made->port_count; i++)
        if (made->options.bindings[i].domain &&
            strcmp(made->options.bindings[i].domain, domain) == 0)
            return true;
    return false;
}

/* So that an executor keeps no plugin mapped that it could never use. */
static void drop_unneeded(graft_executor *made) {
    size_t kept = 0;
    graft_os_lock(&made->runtime->lock);
    for (size_t i = 0; i < made->held.count; i++) {
        backend *held = made->held.items[i];
        if (held == made->program.reference || find_candidate(made, plugin_of(held)->name) ||
            serves_a_binding(made, plugin_of(held)->domain))
            made->held.items[kept++] = held;
        else
            graft_backend_drop(held);
    }
    made->held.count = kept;
    graft_os_unlock(&made->runtime->lock);
}

bool graft_order_build(graft_executor *made, fault *raised) {
    if (!graft_backends_hold(made->runtime, &made->held, &made->memory))
        return false;
    if (!made->held.count)
        return raise_no_plugins(made->runtime, raised);
    if (!add_listed(made, raised) || !add_unknown_denied(made))
        return false;
    for (size_t i = 0; i < made->held.count; i++) {
        backend *held = made->held.items[i];
        if (!(plugin_of(held)->flags & GRAFT_PLUGIN_REFERENCE))
            continue;
        const session *opened = graft_session_open(held, 0);
        if (!opened)
            return false;
        if (opened->status == GRAFT_OK) {
            made->program.reference = held;
            made->program.reference_on = opened;
        }
    }
    drop_unneeded(made);
    made->program.definers = &made->held;
    return made->program.reference || !made->options.verify ||
           RAISE(raised, GRAFT_UNSUPPORTED, "verifying needs the reference plugin, cpu_ref");
}

/* The host's queue can belong to one device only, so the first to be opened gets it. */
static site *open_site(graft_executor *executor, device *on) {
    site *last = &executor->host;
    for (; last->device != on && last->next; last = last->next) {
    }
    if (last->device == on)
        return last;
    site *added = NEW(&executor->memory, site, 1);
    if (!added)
        return NULL;
    added->device = on;
    added->domain = on->provider->plugin.domain;
    added->failure =
        atomic_load(&on->lost)
            ? graft_fail(&added->why, GRAFT_DEVICE_LOST, NULL, "its device was lost earlier")
            : on->calls.queue_create(on->state,
                                     last == &executor->host ? executor->options.queue : NULL,
                                     &added->queue, &added->native_queue, &added->why);
    added->has_queue = added->failure == GRAFT_OK;
    if (!added->has_queue)
        graft_reason_complete(&added->why, added->failure);
    return last->next = added;
}

static bool open_candidate(graft_executor *executor, candidate *entry) {
    if (graft_denies(&executor->deny_rules, entry->name, NULL, &entry->why)) {
        entry->status = GRAFT_UNSUPPORTED;
        entry->denied = true;
        return true;
    }
    const session *opened = graft_session_open(entry->backend, executor->options.device_index);
    if (!opened || !(entry->site = open_site(executor, opened->device)))
        return false;
    entry->session = opened;
    entry->state = opened->answer.state;
    entry->status = opened->status;
    entry->why = opened->reason;
    const graft_plugin *plugin = plugin_of(entry->backend);
    if (entry->status == GRAFT_OK && entry->site->failure == GRAFT_OK && plugin->attach) {
        entry->status = plugin->attach(opened->answer.state, entry->site->native_queue,
                                       &entry->state, &entry->why);
        entry->attached = entry->status == GRAFT_OK;
        graft_reason_complete(&entry->why, entry->status);
    }
    return true;
}

bool graft_candidate_reach(graft_executor *executor, candidate *entry) {
    if (!entry->reached && !open_candidate(executor, entry))
        return false;
    entry->reached = true;
    if (entry->status == GRAFT_OK && entry->site->failure != GRAFT_OK) {
        entry->status = entry->site->failure;
        entry->why = entry->site->why;
    }
    return true;
}

site *graft_site_for(graft_executor *executor, const char *domain, fault *raised) {
    const char *why = "no plugin has that domain";
    if (!domain)
        return &executor->host;
    for (size_t i = 0; i < executor->held.count; i++) {
        backend *held = executor->held.items[i];
        if (!plugin_of(held)->domain || strcmp(plugin_of(held)->domain, domain) != 0)
            continue;
        const session *opened = graft_session_open(held, executor->options.device_index);
        site *found = opened ? open_site(executor, opened->device) : NULL;
        if (!found || (found->device && found->failure == GRAFT_OK))
            return found;
        why = found->device ? found->why.text : opened->reason.text;
    }
    graft_raise(raised, GRAFT_UNSUPPORTED, "its buffers cannot lie in '%s': %s", domain, why);
    return NULL;
}

/* The plan and the executor's own constants must be gone. */
void graft_order_release(graft_executor *executor) {
    for (size_t i = 0; i < executor->candidates.count; i++) {
        const candidate *entry = executor->candidates.items[i];
        if (entry->attached && plugin_of(entry->backend)->detach)
            plugin_of(entry->backend)->detach(entry->state);
    }
    for (site *each = executor->host.next; each; each = each->next)
        if (each->has_queue)
            each->device->calls.queue_destroy(each->queue);
    graft_backends_drop(executor->runtime, &executor->held);
}

void graft_site_fail(graft_executor *executor, site *failed, graft_status status,
                     const graft_reason *why) {
    if (!failed->device || failed->failure != GRAFT_OK)
        return;
    failed->failure = status;
    failed->why = *why;
    graft_reason_complete(&failed->why, status);
    if (status == GRAFT_DEVICE_LOST)
        atomic_store(&failed->device->lost, true);
    graft_log(executor->runtime, GRAFT_LOG_WARNING, "leaving the device '%s' (%s): %s",
              failed->domain, graft_status_name(status), failed->why.text);
}
