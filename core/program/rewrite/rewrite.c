#include "program/rewrite/rewrite.h"

#include "program/rewrite/rules.h"

/* Without a limit, many readers of one long chain would each take in all of it. */
enum { MOST_REWRITES_OF_A_NODE = 4 };

static value *apply_first_rule(rewriter *work) {
    static rewrite_rule *const rules[] = {
        graft_drop_identity,           graft_simplify_transpose,    graft_recognise_activation,
        graft_absorb_padding,          graft_absorb_affine,         graft_absorb_matmul_bias,
        graft_share_modulated_weights, graft_simplify_demodulation, graft_quantize_before_concat,
        graft_recognise_layer_norm,    graft_absorb_norm_affine,    graft_recognise_blend,
        graft_absorb_through_clamp};
    value *replacement = graft_move_quantized_weights(work);
    if (work->at->is_view)
        return replacement ? replacement : graft_restack_view(work);
    for (size_t i = 0; !replacement && !work->built->failed && i < COUNT_OF(rules); i++)
        replacement = rules[i](work);
    return replacement;
}

static bool rewrite_node(rewriter work) {
    program *built = work.built;
    node *at = work.at;
    graft_tensor **inputs = (graft_tensor **)at->bound.inputs;
    for (size_t i = 0; i < at->bound.input_count; i++)
        inputs[i] = (graft_tensor *)current((value *)inputs[i]);
    graft_fault_about(built->raised, "node", at->bound.name);
    graft_unshare_quantized_inputs(&work);
    if (!graft_list_add(&built->nodes, built->memory, at))
        return false;
    /* A node that a rewrite has made may be open to another. */
    for (int turn = 0; turn < MOST_REWRITES_OF_A_NODE && work.at && at->bound.output_count == 1;
         turn++) {
        size_t node_count = built->nodes.count;
        value *old = output_of(work.at);
        value *replacement = apply_first_rule(&work);
        if (!replacement)
            break;
        bool is_new = built->nodes.count > node_count &&
                      built->nodes.items[built->nodes.count - 1] == replacement->producer;
        old->same_as = replacement;
        replacement->readers += old->readers;
        replacement->name = is_new ? old->name : replacement->name;
        work.at->merged_into = work.successor;
        if (!work.successor && work.at->origin != NONE)
            built->outcomes[work.at->origin].fate = GRAFT_FATE_VIEW;
        work.at = is_new && replacement->producer == work.successor ? work.successor : NULL;
        work.successor = NULL;
    }
    return !built->failed;
}

/* What died without being replaced itself went into whatever replaced its reader. That is always a
 * later node, so going backwards also leaves each with a live one, or none. */
static void trace_merges(const program *built) {
    for (size_t i = built->nodes.count; i-- > 0;) {
        node *dead = built->nodes.items[i];
        if (dead->merged_into && !dead->merged_into->live)
            dead->merged_into = dead->merged_into->merged_into;
        for (size_t j = 0; !dead->live && dead->merged_into && j < dead->bound.input_count; j++) {
            node *producer = input_of(dead, j) ? input_of(dead, j)->producer : NULL;
            if (producer && !producer->live && !producer->merged_into)
                producer->merged_into = dead->merged_into;
        }
    }
}

bool graft_rewrite(program *built) {
    list written = built->nodes;
    built->nodes = (list){0};
    for (size_t i = 0; i < written.count; i++)
        if (((node *)written.items[i])->live &&
            !rewrite_node((rewriter){built, .at = written.items[i]}))
            return false;
    graft_fault_about(built->raised, NULL, NULL);
    graft_find_live(built);
    trace_merges(built);
    return true;
}
