#include "describe.h"

#include "../common/table.h"
#include "../common/text.h"

#include <inttypes.h>

bool starts_step(const graft_report *report, size_t index) {
    int32_t step = report->nodes[index]->step;
    while (step >= 0 && index > 0 && report->nodes[index - 1]->step < 0)
        index--;
    return step >= 0 && (index == 0 || report->nodes[index - 1]->step != step);
}

const char *runner_of(const graft_node_info *node) {
    return node->backend ? node->backend : "core";
}

static const char *fate_name(graft_fate fate) {
    static const char *const names[] = {"runs",   "merged", "folded", "view",
                                        "unused", "copy",   "later"};
    return (size_t)fate < COUNT_OF(names) ? names[fate] : "unknown";
}

/* With no default, the compiler objects to a cause that has no name. */
static const char *cause_name(graft_cause cause) {
    switch (cause) {
    case GRAFT_CAUSE_UNAVAILABLE:
        return "unavailable";
    case GRAFT_CAUSE_DENIED:
        return "denied";
    case GRAFT_CAUSE_TABLE:
        return "table";
    case GRAFT_CAUSE_PREPARE:
        return "prepare";
    case GRAFT_CAUSE_RUN:
        return "run";
    case GRAFT_CAUSE_MEASURED:
        return "measured";
    case GRAFT_CAUSE_32_BITS:
        break;
    }
    return "unknown";
}

short_text describe_step_ops(const graft_report *report, size_t index) {
    short_text ops = {""};
    int32_t step = report->nodes[index]->step;
    for (size_t i = index; i < report->node_count && report->nodes[i]->step <= step; i++) {
        if (report->nodes[i]->step == step)
            text_append(ops.text, sizeof ops.text, "%s%s", i > index ? "+" : "",
                        report->nodes[i]->op);
    }
    return ops;
}

short_text describe_output(const graft_node_info *node) {
    short_text output;
    shape_text shape = shape_format(node->rank, node->shape, NULL);
    snprintf(output.text, sizeof output.text, "%s %s%s", graft_dtype_name(node->dtype), shape.text,
             node->layout == GRAFT_LAYOUT_CHANNELS_LAST ? " channels last" : "");
    return output;
}

short_text describe_bytes(size_t bytes) {
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        amount /= 1000;
    short_text size;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit > 0, amount, units[unit]);
    return size;
}

/* An output whose shape varies has no type until a run has given it one. */
static bool is_known(const graft_port *port) {
    return !port->shape_varies || port->data;
}

short_text describe_port(const graft_port *port) {
    short_text said = {"data decides its shape"};
    shape_text shape = shape_format(port->rank, port->shape, NULL);
    if (is_known(port))
        snprintf(said.text, sizeof said.text, "%s %s%s", graft_dtype_name(port->dtype), shape.text,
                 port->shape_varies ? " in the last run" : "");
    return said;
}

typedef const graft_port *bound_port_fn(const graft_executor *executor, size_t index);

static void fill_ports(table *rows, const session *active, const char *kind,
                       bound_port_fn *port_at) {
    const graft_port *port = NULL;
    for (size_t i = 0; (port = port_at(active->executor, i)); i++) {
        short_text type = describe_port(port);
        table_cell(rows, "  %s", kind);
        table_cell(rows, "%s", port->name);
        table_note(rows, "%s", type.text);
    }
}

static void fill_all_ports(table *rows, const void *active) {
    fill_ports(rows, active, "in", graft_executor_input);
    fill_ports(rows, active, "out", graft_executor_output);
}

void print_ports(const session *active) {
    print_line(stdout, "%s", active->given->model);
    table_print("", fill_all_ports, active);
    putchar('\n');
}

void json_text(const char *key, const char *value) {
    printf(", \"%s\": ", key);
    print_json_string(stdout, value);
}

void json_number(const char *key, double value) {
    printf(", \"%s\": ", key);
    print_json_number(stdout, value);
}

void json_flag(const char *key, bool value) {
    printf(", \"%s\": %s", key, value ? "true" : "false");
}

void json_open_item(size_t index, const char *name) {
    printf("%s\n  {\"name\": ", index ? "," : "");
    print_json_string(stdout, name);
}

static void json_tensor(graft_dtype dtype, int32_t rank, const int64_t *shape) {
    json_text("dtype", graft_dtype_name(dtype));
    fputs(", \"shape\": [", stdout);
    for (int32_t axis = 0; axis < rank; axis++)
        printf("%s%" PRId64, axis ? ", " : "", shape[axis]);
    putchar(']');
}

static void json_port_list(const session *active, const char *key, bound_port_fn *port_at) {
    printf(",\n \"%s\": [", key);
    const graft_port *port = NULL;
    for (size_t i = 0; (port = port_at(active->executor, i)); i++) {
        json_open_item(i, port->name);
        if (is_known(port))
            json_tensor(port->dtype, port->rank, port->shape);
        if (port->shape_varies)
            json_flag("shape_varies", true);
        putchar('}');
    }
    putchar(']');
}

void json_open_document(const session *active) {
    fputs("{\"model\": ", stdout);
    print_json_string(stdout, active->given->model);
    json_port_list(active, "inputs", graft_executor_input);
    json_port_list(active, "outputs", graft_executor_output);
}

void json_memory(const graft_memory_info *memory) {
    printf(",\n \"memory\": {\"arena\": %zu, \"packed\": %zu, \"weights\": %zu, \"device\": %zu, "
           "\"total\": %zu}",
           memory->arena, memory->packed, memory->weights, memory->device, memory->total);
}

static void json_names(const char *key, const char *const *names, size_t count) {
    printf(", \"%s\": [", key);
    for (size_t i = 0; i < count; i++) {
        fputs(i ? ", " : "", stdout);
        print_json_string(stdout, names[i]);
    }
    putchar(']');
}

static void json_refusals(const graft_node_info *node) {
    fputs(", \"refusals\": [", stdout);
    for (size_t i = 0; i < node->refusal_count; i++) {
        const graft_refusal *refusal = node->refusals[i];
        printf("%s\n    {\"backend\": ", i ? "," : "");
        print_json_string(stdout, refusal->backend);
        json_text("attribute", refusal->attribute);
        json_text("reason", refusal->reason);
        json_text("cause", cause_name(refusal->cause));
        json_text("status", graft_status_name(refusal->status));
        putchar('}');
    }
    putchar(']');
}

void json_open_node(size_t index, const graft_node_info *node) {
    json_open_item(index, node->name);
    json_text("op", node->op);
    json_text("backend", node->backend);
    json_text("fate", fate_name(node->fate));
    json_flag("added", node->added);
    if (node->merged_into)
        json_text("merged_into", node->merged_into);
    json_text("attributes", node->attributes);
    json_names("inputs", node->inputs, node->input_count);
    json_names("outputs", node->outputs, node->output_count);
    if (node->step >= 0) {
        json_number("step", node->step);
        json_text("kernel", node->kernel);
        json_tensor(node->dtype, node->rank, node->shape);
        json_text("layout", node->layout == GRAFT_LAYOUT_CHANNELS_LAST ? "channels_last" : "plain");
        if (node->f32_reason)
            json_text("f32_reason", node->f32_reason);
        if (node->measured)
            json_text("measured", node->measured);
    }
    json_refusals(node);
}
