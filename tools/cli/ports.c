#include "ports.h"

#include "../common/files.h"
#include "../common/suggest.h"
#include "../common/text.h"

#include <limits.h>
#include <string.h>

enum { MOST_LISTED = 12 };

port_names ports_list(const graft_graph *graph, port_fn *port_at) {
    port_names names = {""};
    for (size_t i = 0; i <= MOST_LISTED && port_at(graph, i); i++)
        text_append(names.text, sizeof names.text, "%s%s", i ? ", " : "",
                    i < MOST_LISTED ? port_at(graph, i)->name : "...");
    return names;
}

bool ports_find(const graft_graph *graph, port_fn *port_at, const char *name, size_t *index) {
    for (*index = 0; port_at(graph, *index); ++*index) {
        if (strcmp(port_at(graph, *index)->name, name) == 0)
            return true;
    }
    return false;
}

const char *ports_find_value(const graft_graph *graph, port_fn *port_at, const char *argument,
                             size_t *index) {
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

/* Exporters give values names such as "/head/Conv_output_0", so a slash alone does not make a path.
 */
bool ports_is_path(const char *argument) {
    size_t length = strcspn(argument, "=");
    if (!argument[length] || system_path_kind(argument) != PATH_IS_MISSING)
        return true;
    char folder[PATH_BYTES];
    snprintf(folder, sizeof folder, "%.*s", (int)length, argument);
    length = (size_t)(path_name(folder) - folder);
    folder[length] = '\0';
    return length > 1 && folder[length - 1] != ':' && system_path_kind(folder) == PATH_IS_FOLDER;
}

static const char *kind_of(port_fn *port_at) {
    return port_at == graft_graph_input ? "input" : "output";
}

static int refuse_name(const graft_graph *graph, port_fn *port_at, const char *option,
                       const char *name, size_t length) {
    port_names names = ports_list(graph, port_at);
    suggestion nearest = suggest_for(name, length);
    for (size_t i = 0; port_at(graph, i); i++)
        suggest_consider(&nearest, port_at(graph, i)->name);
    return complain(EXIT_BAD_INPUT, "%s: the model has no %s '%s' (it has %s)%s", option,
                    kind_of(port_at), nearest.typed, names.text, nearest.hint);
}

static int refuse(const graft_graph *graph, port_fn *port_at, const char *option,
                  const char *argument) {
    if (!port_at(graph, 0))
        return complain(EXIT_BAD_INPUT, "%s %s: the outputs need no input", option, argument);
    if (!ports_is_path(argument))
        return refuse_name(graph, port_at, option, argument, strcspn(argument, "="));
    port_names names = ports_list(graph, port_at);
    return complain(EXIT_BAD_INPUT, "the model has several %ss (%s), so write %s NAME=%s",
                    kind_of(port_at), names.text, option, argument);
}

static bool find_unnamed(const graft_graph *graph, port_fn *port_at, const char *const *taken,
                         const char *const *values, size_t *index) {
    size_t free_ports = 0;
    for (size_t i = 0; port_at(graph, i); i++) {
        if (!port_at(graph, 1) || (!taken[i] && !values[i])) {
            *index = i;
            free_ports++;
        }
    }
    return free_ports == 1;
}

int ports_assign(const graft_graph *graph, port_fn *port_at, const char *option,
                 const string_list *arguments, const char *const *taken, const char **values) {
    /* Twice through the arguments: those with names come first. */
    for (size_t i = 0; i < 2 * arguments->count; i++) {
        bool first_pass = i < arguments->count;
        const char *argument = arguments->items[first_pass ? i : i - arguments->count];
        size_t index = 0;
        const char *value = ports_find_value(graph, port_at, argument, &index);
        if ((value != NULL) != first_pass)
            continue;
        if (!value &&
            !(ports_is_path(argument) && find_unnamed(graph, port_at, taken, values, &index)))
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

int ports_pair(const graft_graph *graph, const string_list *states, const char **of_inputs,
               const char **of_outputs) {
    int outcome = ports_assign(graph, graft_graph_input, "--state", states, of_inputs, of_inputs);
    for (size_t i = 0; !outcome && graft_graph_input(graph, i); i++) {
        if (!of_inputs[i])
            continue;
        size_t output = 0;
        if (!ports_find(graph, graft_graph_output, of_inputs[i], &output))
            return refuse_name(graph, graft_graph_output, "--state", of_inputs[i],
                               strlen(of_inputs[i]));
        if (of_outputs[output])
            return complain(EXIT_BAD_INPUT, "--state is given twice for '%s'", of_inputs[i]);
        of_outputs[output] = graft_graph_input(graph, i)->name;
    }
    return outcome;
}
