#define _POSIX_C_SOURCE 200809L
#include "ports.h"

#include "../common/suggest.h"
#include "../common/text.h"

#include <string.h>
#include <unistd.h>

enum { MOST_LISTED = 12 };

port_names ports_list(const graft_graph *graph, port_fn *port_at) {
    port_names names = {""};
    for (size_t i = 0; i <= MOST_LISTED && port_at(graph, i); i++)
        text_append(names.text, sizeof names.text, "%s%s", i ? ", " : "",
                    i < MOST_LISTED ? port_at(graph, i)->name : "...");
    return names;
}

/* Names and paths may both hold '=', so the longest name that fits wins. */
static const char *value_after_name(const graft_graph *graph, port_fn *port_at,
                                    const char *argument, size_t *index) {
    const char *value = NULL;
    for (size_t i = 0; port_at(graph, i); i++) {
        const char *name = port_at(graph, i)->name;
        size_t length = strlen(name);
        if (strncmp(argument, name, length) == 0 && argument[length] == '=' &&
            (!value || argument + length >= value)) {
            value = argument + length + 1;
            *index = i;
        }
    }
    return value;
}

static bool has_no_name(const char *argument) {
    return !strchr(argument, '=') || argument[strcspn(argument, "=/")] == '/' ||
           access(argument, F_OK) == 0;
}

static int refuse(const graft_graph *graph, port_fn *port_at, const char *option,
                  const char *argument) {
    const char *kind = port_at == graft_graph_input ? "input" : "output";
    port_names names = ports_list(graph, port_at);
    if (!port_at(graph, 0))
        return complain(EXIT_BAD_INPUT, "%s %s: the model has no %ss", option, argument, kind);
    if (!strchr(argument, '='))
        return complain(EXIT_BAD_INPUT, "the model has several %ss (%s), so write %s NAME=%s", kind,
                        names.text, option, argument);
    suggestion nearest = suggest_for(argument, strcspn(argument, "="));
    for (size_t i = 0; port_at(graph, i); i++)
        suggest_consider(&nearest, port_at(graph, i)->name);
    return complain(EXIT_BAD_INPUT, "%s: the model has no %s '%s' (it has %s)%s", option, kind,
                    nearest.typed, names.text, nearest.hint);
}

int ports_assign(const graft_graph *graph, port_fn *port_at, const char *option,
                 const string_list *arguments, const char **values) {
    bool only_one = port_at(graph, 0) && !port_at(graph, 1);
    for (size_t i = 0; i < arguments->count; i++) {
        const char *argument = arguments->items[i];
        size_t index = 0;
        const char *value = value_after_name(graph, port_at, argument, &index);
        if (!value && !(only_one && has_no_name(argument)))
            return refuse(graph, port_at, option, argument);
        if (value && !*value)
            return complain(EXIT_BAD_INPUT, "%s %s has nothing after the '='", option, argument);
        if (values[index])
            return complain(EXIT_BAD_INPUT, "%s is given twice for '%s'", option,
                            port_at(graph, index)->name);
        values[index] = value ? value : argument;
    }
    return EXIT_DONE;
}
