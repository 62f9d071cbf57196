/* Finds the rule for an ONNX node, applies it, and refuses whatever the rule did not account for.
 */
#include "lowering.h"

const lowering_rule *const onnx_rule_tables[] = {
    onnx_layer_rules,     onnx_norm_rules,      onnx_elementwise_rules,
    onnx_data_rules,      onnx_reduction_rules, onnx_indexing_rules,
    onnx_quantized_rules, onnx_attention_rules, onnx_fused_rules,
    onnx_recurrent_rules, onnx_vision_rules,    onnx_random_rules,
    onnx_signal_rules,    onnx_einsum_rules,    onnx_loss_rules,
    onnx_window_rules,    onnx_sequence_rules,  NULL};

static const lowering_rule *find_rule(const char *op) {
    for (size_t i = 0; onnx_rule_tables[i]; i++)
        for (const lowering_rule *rule = onnx_rule_tables[i]; rule->onnx; rule++)
            if (strcmp(rule->onnx, op) == 0)
                return rule;
    return NULL;
}

static void check_inputs(lowering *l) {
    const lowering_rule *rule = l->rule;
    size_t required = rule->max_inputs == SIZE_MAX ? l->proto->n_input : 0;
    for (size_t i = 0; i < required || i < rule->min_inputs; i++)
        source_needed(l, i);
    for (size_t i = rule->max_inputs; i < l->proto->n_input; i++)
        if (source_input(l, i))
            lower_invalid(l, "it has more than %zu inputs", rule->max_inputs);
    const onnx_value *first = source_input(l, 0);
    const onnx_type_info *type = onnx_type_of(first ? first->type : ONNX_UNKNOWN);
    if (type->dtype && !(rule->types & GRAFT_BIT(type->dtype)))
        lower_refuse(l, "the op is not supported on the type %s", type->name);
}

static void check_leftovers(lowering *l) {
    for (size_t i = 0; i < l->proto->n_attribute; i++)
        if (!l->attribute_read[i])
            lower_refuse(l, "the attribute \"%s\" is not supported",
                         onnx_or_empty(l->proto->attribute[i]->name));
    size_t wanted = 0;
    for (size_t i = 1; i < l->proto->n_output; i++)
        wanted += source_output_wanted(l, i);
    if (wanted >= l->defined)
        lower_refuse(l, l->defined > 1 ? "one of its later outputs is not supported"
                                       : "only its first output is supported");
}

static void apply_rule(lowering *l) {
    check_inputs(l);
    l->attribute_read = onnx_allocate(&l->graph->job, l->proto->n_attribute, sizeof(bool));
    if (l->graph->job.status != GRAFT_OK)
        return;
    if (lower_needs_widening(l))
        lower_widened(l);
    else
        l->rule->lower(l);
    if (!l->defined)
        emit_output(l, 0);
    check_leftovers(l);
}

static void lower_standard(lowering *l) {
    l->rule = find_rule(onnx_or_empty(l->proto->op_type));
    if (!l->rule)
        lower_refuse(l, "the op is not supported");
    else if (l->opset < 1)
        lower_invalid(l, "the model names no opset for it");
    else
        apply_rule(l);
}

/* Where no rule has the name "domain.Name", a plugin defines that op, and checks the node when an
 * executor is made. */
static void lower_custom(lowering *l, const char *domain) {
    const Onnx__Node *proto = l->proto;
    const char *op = onnx_format(&l->graph->job, "%s.%s", domain, onnx_or_empty(proto->op_type));
    l->rule = find_rule(op);
    if (l->rule) {
        apply_rule(l);
        return;
    }
    if (strncmp(domain, "ai.onnx.", strlen("ai.onnx.")) == 0)
        lower_refuse(l, "the domain %s is not supported", domain);
    if (strcmp(domain, MICROSOFT "nchwc") == 0)
        lower_refuse(l, "its layout is for one kind of processor: save the model at ONNX Runtime's "
                        "extended level of optimisation, or below");
    emit_with_inputs(l, op, proto->n_input);
    for (size_t i = 0; i < proto->n_attribute; i++)
        emit_attribute(l, onnx_or_empty(proto->attribute[i]->name), proto->attribute[i]);
    emit_all_outputs(l);
}

const char *lower_name_of(const Onnx__Node *proto) {
    const char *name = onnx_or_empty(proto->name);
    for (size_t i = 0; !*name && i < proto->n_output; i++)
        name = proto->output[i];
    return *name ? name : "unnamed";
}

void onnx_lower_node(onnx_graph *graph, const Onnx__Node *proto) {
    lowering l = {
        .graph = graph, .proto = proto, .name = lower_name_of(proto), .opset = graph->opset};
    onnx_node *previous = graph->last_node;
    const char *domain = onnx_or_empty(proto->domain);
    if (!*domain || strcmp(domain, "ai.onnx") == 0)
        lower_standard(&l);
    else
        lower_custom(&l, domain);
    if (graph->job.status == GRAFT_OK)
        emit_names(&l, previous);
}
