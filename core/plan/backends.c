#include "plan/backends.h"

#include "loader/deny.h"
#include "loader/pack.h"
#include "plan/converter.h"

static void explain_absence(backend_order *order, candidate *missing, const char *option) {
    suggestion nearest = {.typed = missing->name};
    for (size_t i = 0; i < order->held.count; i++)
        graft_suggest(&nearest, plugin_of(order->held.items[i])->name);
    bool is_slip = nearest.hint.text[0] && nearest.distance <= 2;
    missing->reached = missing->logged = true;
    missing->status = GRAFT_UNSUPPORTED;
    graft_append(missing->why.text, sizeof missing->why.text,
                 "no plugin of that name is loaded%s%s", is_slip ? "" : order->runtime->searched,
                 nearest.hint.text);
    for (const broken_plugin *broken = graft_broken_plugins(order->runtime); broken;
         broken = broken->next) {
        if (strcmp(broken->name, missing->name) == 0) {
            missing->why.text[0] = '\0';
            graft_append(missing->why.text, sizeof missing->why.text, "%s", broken->why.message);
        }
    }
    graft_log(order->runtime, GRAFT_LOG_WARNING, "the option '%s' names '%.100s': %s", option,
              missing->name, missing->why.text);
}

static candidate *find_candidate(const backend_order *order, const char *name) {
    for (size_t i = 0; i < order->candidates.count; i++)
        if (strcmp(((candidate *)order->candidates.items[i])->name, name) == 0)
            return order->candidates.items[i];
    return NULL;
}

static backend *find_held(const backend_order *order, const char *name) {
    for (size_t i = 0; i < order->held.count; i++)
        if (strcmp(plugin_of(order->held.items[i])->name, name) == 0)
            return order->held.items[i];
    return NULL;
}

static bool add_candidate(backend_order *order, const char *name, const char *option) {
    if (find_candidate(order, name))
        return true;
    candidate *added = NEW(order->memory, candidate, 1);
    if (!added)
        return false;
    added->name = name;
    added->backend = find_held(order, name);
    added->plugin = added->backend ? plugin_of(added->backend) : NULL;
    if (!added->backend)
        explain_absence(order, added, option);
    return graft_list_add(&order->candidates, order->memory, added);
}

static bool serves_a_binding(const backend_order *order, const char *domain) {
    for (size_t i = 0; domain && i < order->options->binding_count; i++)
        if (order->options->bindings[i].domain &&
            strcmp(order->options->bindings[i].domain, domain) == 0)
            return true;
    return false;
}

static bool has_queues_domain(const backend_order *order, const graft_plugin *plugin) {
    const char *domain = order->options->queue_domain;
    return domain && plugin->domain && strcmp(plugin->domain, domain) == 0;
}

static bool comes_by_default(const backend_order *order, const graft_plugin *plugin) {
    return !(plugin->flags & GRAFT_PLUGIN_OPT_IN) || has_queues_domain(order, plugin) ||
           serves_a_binding(order, plugin->domain);
}

static bool add_listed(backend_order *order, fault *raised) {
    for (const char *rest = order->options->backends; *(rest += strspn(rest, ", "));) {
        size_t length = strcspn(rest, ", ");
        char *name = NEW(order->memory, char, length + 1);
        if (!name || !add_candidate(order, memcpy(name, rest, length), "backends"))
            return false;
        rest += length;
    }
    for (size_t i = 0; !order->options->backends[0] && i < order->held.count; i++)
        if (comes_by_default(order, plugin_of(order->held.items[i])) &&
            !add_candidate(order, plugin_of(order->held.items[i])->name, "backends"))
            return false;
    return order->candidates.count || !order->options->backends[0] ||
           INVALID(raised, "the list of backends '%s' names none", order->options->backends);
}

/* A rule that names no plugin denies nothing. At the end of the order, the name is told of like one
 * in the list. */
static bool add_unknown_denied(backend_order *order) {
    for (size_t i = 0; i < order->deny_rules.count; i++) {
        const char *name = ((const deny_rule *)order->deny_rules.items[i])->backend;
        if (strcmp(name, "*") != 0 && !find_held(order, name) &&
            !add_candidate(order, name, "deny"))
            return false;
    }
    return true;
}

/* They come last, and get only the nodes that a tuning gives them. */
static bool add_opt_ins(backend_order *order) {
    size_t listed = order->candidates.count;
    for (size_t i = 0; order->is_tuned && !order->options->backends[0] && i < order->held.count;
         i++)
        if (!add_candidate(order, plugin_of(order->held.items[i])->name, "backends"))
            return false;
    for (size_t i = listed; i < order->candidates.count; i++)
        ((candidate *)order->candidates.items[i])->by_tuning_only = true;
    return true;
}

static bool raise_no_plugins(graft_runtime *runtime, fault *raised) {
    graft_raise(raised, GRAFT_UNSUPPORTED, "no plugin is loaded%s", runtime->searched);
    for (const broken_plugin *broken = graft_broken_plugins(runtime); broken; broken = broken->next)
        graft_append(raised->error.message, sizeof raised->error, "\n  %s", broken->why.message);
    return false;
}

/* So that an executor keeps no plugin mapped that it could never use. */
static void drop_unneeded(backend_order *order) {
    size_t kept = 0;
    graft_os_lock(&order->runtime->lock);
    for (size_t i = 0; i < order->held.count; i++) {
        backend *held = order->held.items[i];
        if (plugin_of(held) == order->reference.plugin ||
            find_candidate(order, plugin_of(held)->name) ||
            serves_a_binding(order, plugin_of(held)->domain))
            order->held.items[kept++] = held;
        else
            graft_backend_drop(held);
    }
    order->held.count = kept;
    graft_os_unlock(&order->runtime->lock);
}

/* The host would take its work and Graft's to be in order, on a queue that Graft never uses. */
static void warn_of_an_unused_queue(const backend_order *order) {
    const graft_executor_options *options = order->options;
    const char *domain = options->queue || options->device ? options->queue_domain : NULL;
    for (size_t i = 0; domain && i < order->held.count; i++)
        if (has_queues_domain(order, plugin_of(order->held.items[i])))
            return;
    if (domain)
        graft_log(order->runtime, GRAFT_LOG_WARNING,
                  "the queue is not used: no plugin has the domain '%.100s'", domain);
}

bool graft_order_build(backend_order *order, fault *raised) {
    if (!graft_deny_parse(order->options->deny, &order->deny_rules, order->memory, raised) ||
        !graft_backends_hold(order->runtime, &order->held, order->memory))
        return false;
    if (!order->held.count)
        return raise_no_plugins(order->runtime, raised);
    if (!add_listed(order, raised) || !add_unknown_denied(order) || !add_opt_ins(order))
        return false;
    for (size_t i = 0; i < order->held.count; i++) {
        backend *held = order->held.items[i];
        if (!(plugin_of(held)->flags & GRAFT_PLUGIN_REFERENCE))
            continue;
        const session *opened = graft_session_open(held, 0);
        if (!opened)
            return false;
        if (opened->status == GRAFT_OK)
            order->reference =
                (reference_plugin){order->runtime, plugin_of(held), .state = opened->answer.state};
    }
    warn_of_an_unused_queue(order);
    drop_unneeded(order);
    order->converter = (candidate){.name = graft_converter.name,
                                   .plugin = &graft_converter,
                                   .reached = true,
                                   .session = &graft_converter_session,
                                   .location = &order->host};
    return order->reference.plugin || !order->options->verify ||
           RAISE(raised, GRAFT_UNSUPPORTED, "verifying needs the reference plugin, cpu_ref");
}

/* The host's queue belongs to one device: that of its domain, or if it names none the first. */
static void *take_hosts_queue(backend_order *order, const graft_plugin *provider) {
    if (order->queue_given ||
        (order->options->queue_domain ? !has_queues_domain(order, provider)
                                      : (provider->flags & GRAFT_PLUGIN_OPT_IN) != 0))
        return NULL;
    order->queue_given = true;
    return order->options->queue;
}

static location *open_location(backend_order *order, device *on) {
    location *last = &order->host;
    for (; last->device != on && last->next; last = last->next) {
    }
    if (last->device == on)
        return last;
    location *added = NEW(order->memory, location, 1);
    if (!added)
        return NULL;
    added->device = on;
    added->domain = on->provider->plugin.domain;
    added->failure =
        atomic_load(&on->lost)
            ? graft_fail(&added->why, GRAFT_DEVICE_LOST, NULL, "its device was lost earlier")
            : on->calls.queue_create(on->state, take_hosts_queue(order, &on->provider->plugin),
                                     &added->queue, &added->native_queue, &added->why);
    added->has_queue = added->failure == GRAFT_OK;
    if (!added->has_queue)
        graft_reason_complete(&added->why, added->failure);
    return last->next = added;
}

static const session *open_session(backend_order *order, backend *of) {
    const graft_executor_options *options = order->options;
    if (!options->device || !has_queues_domain(order, plugin_of(of)))
        return graft_session_open(of, options->device_index);
    list *adopted = &order->adopted;
    for (size_t i = 0; i < adopted->count; i++)
        if (((const session *)adopted->items[i])->owner == of)
            return adopted->items[i];
    if (!graft_list_add(adopted, order->memory, NULL))
        return NULL;
    session *opened = adopted->items[adopted->count - 1] =
        graft_session_adopt(of, options->device_index, options->device);
    adopted->count -= !opened;
    return opened;
}

static bool open_candidate(backend_order *order, candidate *entry) {
    if (graft_denies(&order->deny_rules, entry->name, NULL, NULL, &entry->why)) {
        entry->status = GRAFT_UNSUPPORTED;
        entry->denied = true;
        return true;
    }
    const session *opened = open_session(order, entry->backend);
    if (!opened || !(entry->location = open_location(order, opened->device)))
        return false;
    entry->session = opened;
    entry->state = opened->answer.state;
    entry->status = opened->status;
    entry->why = opened->reason;
    const graft_plugin *plugin = entry->plugin;
    if (entry->status == GRAFT_OK && entry->location->failure == GRAFT_OK && plugin->attach) {
        entry->status = plugin->attach(opened->answer.state, entry->location->native_queue,
                                       &entry->state, &entry->why);
        entry->attached = entry->status == GRAFT_OK;
        graft_reason_complete(&entry->why, entry->status);
    }
    return true;
}

bool graft_candidate_reach(backend_order *order, candidate *entry) {
    if (!entry->reached && !open_candidate(order, entry))
        return false;
    entry->reached = true;
    if (entry->status == GRAFT_OK && entry->location->failure != GRAFT_OK) {
        entry->status = entry->location->failure;
        entry->why = entry->location->why;
    }
    return true;
}

location *graft_location_for(backend_order *order, const char *domain, fault *raised) {
    const char *why = "no plugin has that domain";
    if (!domain)
        return &order->host;
    for (size_t i = 0; i < order->held.count; i++) {
        backend *held = order->held.items[i];
        if (!plugin_of(held)->domain || strcmp(plugin_of(held)->domain, domain) != 0)
            continue;
        const session *opened = open_session(order, held);
        location *found = opened ? open_location(order, opened->device) : NULL;
        if (!found)
            return NULL;
        if (found->device && found->failure == GRAFT_OK) {
            found->has_ports = true;
            return found;
        }
        why = found->device ? found->why.text : opened->reason.text;
    }
    graft_raise(raised, GRAFT_UNSUPPORTED, "its buffers cannot lie in '%s': %s", domain, why);
    return NULL;
}

void graft_order_release(backend_order *order) {
    for (size_t i = 0; i < order->candidates.count; i++) {
        const candidate *entry = order->candidates.items[i];
        if (entry->attached && entry->plugin->detach)
            entry->plugin->detach(entry->state);
    }
    for (location *each = order->host.next; each; each = each->next)
        if (each->has_queue)
            each->device->calls.queue_destroy(each->queue);
    /* The host may destroy its device once no executor uses it. */
    graft_os_lock(&order->runtime->lock);
    for (size_t i = 0; i < order->adopted.count; i++) {
        session *left = order->adopted.items[i];
        if (--left->adopters)
            continue;
        graft_packs_forget_session(left);
        graft_session_close(left);
    }
    graft_os_unlock(&order->runtime->lock);
    graft_backends_drop(order->runtime, &order->held);
}

void graft_location_fail(const backend_order *order, location *failed, graft_status status,
                         const graft_reason *why) {
    if (!failed->device || failed->failure != GRAFT_OK)
        return;
    failed->failure = status;
    failed->why = *why;
    graft_reason_complete(&failed->why, status);
    if (status == GRAFT_DEVICE_LOST)
        atomic_store(&failed->device->lost, true);
    graft_log(order->runtime, GRAFT_LOG_WARNING, "leaving the device '%s' (%s): %s", failed->domain,
              graft_status_name(status), failed->why.text);
}
