/* Each rule looks at one node and the producers of its inputs, and may emit a better way to
 * compute its output. Nothing is changed in place; what is no longer read dies afterwards. */
#ifndef GRAFT_PROGRAM_REWRITE_RULES_H
#define GRAFT_PROGRAM_REWRITE_RULES_H

#include "program/rewrite/rewriter.h"

/* Gives the replacement for the output of `at`, or NULL to leave it. */
typedef value *rewrite_rule(rewriter *work);

rewrite_rule graft_drop_identity, graft_simplify_transpose, graft_restack_view;
rewrite_rule graft_recognise_activation;
rewrite_rule graft_recognise_layer_norm, graft_absorb_norm_affine, graft_recognise_blend;
rewrite_rule graft_absorb_padding, graft_absorb_affine, graft_absorb_through_clamp,
    graft_absorb_matmul_bias;
rewrite_rule graft_share_modulated_weights, graft_simplify_demodulation;
rewrite_rule graft_move_quantized_weights, graft_quantize_before_concat;

/* Gives the node dequantised inputs of its own, where it shares them. This one changes its inputs,
 * so it comes before the node joins the program. */
void graft_unshare_quantized_inputs(rewriter *work);

#endif
