#include "dot.h"

#include "../common/text.h"
#include "describe.h"

#include <stdlib.h>
#include <string.h>

static const char *const palette[] = {"#a6d8a8", "#a9c9f0", "#f6d186", "#d3b5e5",
                                      "#9adbd6", "#f2b8c6", "#d9d98c", "#c9b8a8"};

/* Where a value comes from. Boxes are numbered: the report's nodes, the inputs, the outputs. */
typedef struct source {
    const char *value;
    size_t box;
    int32_t step;       /* -1 for an input or a view */
    const char *viewed; /* a view has no box, and edges lead through it to this value */
} source;

typedef struct drawing {
    const session *active;
    source *sources; /* by value, and then in the order of the run */
    size_t source_count;
    const char *backends[COUNT_OF(palette)];
} drawing;

enum { LATER_STEP = INT32_MAX - 1, OUTPUT_STEP };

/* Nodes that are not placed yet come after all the others. */
static int32_t step_of(const graft_node_info *node) {
    return node->fate == GRAFT_FATE_LATER ? LATER_STEP : node->step;
}

static int compare_sources(const void *a, const void *b) {
    const source *first = a, *second = b;
    int order = strcmp(first->value, second->value);
    if (order || first->step != second->step)
        return order ? order : (first->step > second->step ? 1 : -1);
    return (first->box > second->box) - (first->box < second->box);
}

static bool index_sources(drawing *picture) {
    const session *active = picture->active;
    size_t capacity = active->input_count + 1;
    for (size_t i = 0; i < active->report->node_count; i++)
        capacity += active->report->nodes[i]->output_count;
    source *next = picture->sources = calloc(capacity, sizeof *next);
    if (!next)
        return false;
    for (size_t i = 0; i < active->report->node_count; i++) {
        const graft_node_info *node = active->report->nodes[i];
        const char *viewed = node->fate == GRAFT_FATE_VIEW ? node->inputs[0] : NULL;
        for (size_t j = 0; (viewed || step_of(node) >= 0) && j < node->output_count; j++)
            *next++ = (source){node->outputs[j], i, step_of(node), viewed};
    }
    for (size_t i = 0; i < active->input_count; i++)
        *next++ = (source){graft_executor_input(active->executor, i)->name,
                           active->report->node_count + i, -1, NULL};
    picture->source_count = (size_t)(next - picture->sources);
    qsort(picture->sources, picture->source_count, sizeof *next, compare_sources);
    return true;
}

/* A copy or a conversion keeps its value's name, so this is the last source before the reader. */
static const source *find_source(const drawing *picture, const source *reader) {
    size_t low = 0, high = picture->source_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_sources(&picture->sources[middle], reader) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    bool found = low > 0 && strcmp(picture->sources[low - 1].value, reader->value) == 0;
    return found ? &picture->sources[low - 1] : NULL;
}

/* Constants have no box, and so no edge. */
static void print_edge(const drawing *picture, const char *value, size_t box, int32_t step) {
    source reader = {value, box, step, NULL};
    const source *from = find_source(picture, &reader);
    for (size_t hops = 0; from && from->viewed && hops < picture->source_count; hops++) {
        reader.value = from->viewed;
        from = find_source(picture, &reader);
    }
    if (from && !from->viewed)
        printf("  n%zu -> n%zu%s;\n", from->box, box,
               from->step == step && step != LATER_STEP ? " [penwidth=3, label=\" fused\"]" : "");
}

static const char *colour_of(drawing *picture, const char *backend) {
    for (size_t i = 0; i < COUNT_OF(palette); i++) {
        if (!picture->backends[i])
            picture->backends[i] = backend;
        if (strcmp(picture->backends[i], backend) == 0)
            return palette[i];
    }
    return "lightgrey";
}

static void print_label(size_t box, const char *const *lines, size_t count) {
    printf("  n%zu [label=\"", box);
    for (size_t i = 0; i < count; i++) {
        fputs(i ? "\\n" : "", stdout);
        print_dot_text(stdout, lines[i]);
    }
    putchar('"');
}

static void print_node(drawing *picture, size_t box) {
    const graft_node_info *node = picture->active->report->nodes[box];
    short_text role;
    snprintf(role.text, sizeof role.text, "%s: %s", node->op,
             node->backend ? node->backend : node->attributes);
    short_text output = describe_output(node);
    bool later = node->fate == GRAFT_FATE_LATER;
    print_label(box, (const char *[]){node->name, later ? node->op : role.text, output.text},
                later ? 2 : 3);
    if (node->fate == GRAFT_FATE_COPY)
        fputs(", shape=hexagon, color=red, penwidth=2", stdout);
    if (node->backend)
        printf(", fillcolor=\"%s\"", colour_of(picture, node->backend));
    puts(later ? ", style=dotted];" : node->added ? ", style=\"filled,dashed\"];" : "];");
    for (size_t i = 0; i < node->input_count; i++)
        print_edge(picture, node->inputs[i], box, step_of(node));
}

static void print_port(const graft_port *port, size_t box) {
    short_text type = describe_port(port);
    print_label(box, (const char *[]){port->name, type.text}, 2);
    puts(", shape=ellipse];");
}

int dot_print(const session *active) {
    drawing picture = {.active = active};
    if (!index_sources(&picture))
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    puts("digraph graft {\n"
         "  node [shape=box, style=filled, fillcolor=white, fontname=Helvetica, fontsize=10];\n"
         "  edge [fontname=Helvetica, fontsize=9];");
    size_t box = 0;
    for (; box < active->report->node_count; box++) {
        if (step_of(active->report->nodes[box]) >= 0)
            print_node(&picture, box);
    }
    for (size_t i = 0; i < active->input_count; i++)
        print_port(graft_executor_input(active->executor, i), box++);
    for (size_t i = 0; i < active->output_count; i++) {
        const graft_port *port = graft_executor_output(active->executor, i);
        print_port(port, box);
        print_edge(&picture, port->name, box++, OUTPUT_STEP);
    }
    puts("}");
    free(picture.sources);
    return EXIT_DONE;
}
