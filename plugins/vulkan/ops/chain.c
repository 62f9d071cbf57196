#include "chain.h"

#include "launch.h"

extern const vulkan_shader vulkan_elementwise_shader;

enum { ROW_AXES = 3, NO_NUMBER = 15, SOURCE = CHAIN_BINDINGS };

/* The first CHAIN_CONSTANTS, as chain.glsl reads them. */
typedef struct chain_constants {
    uint32_t forms, length;
    uint32_t links[CHAIN_LINKS / 2], functions[2];
    uint32_t numbers[CHAIN_NUMBERS];
    uint32_t row_sizes[ROW_AXES - 1];
} chain_constants;

_Static_assert(sizeof(chain_constants) == CHAIN_CONSTANTS * sizeof(uint32_t), "as in chain.glsl");

/* The chain while nodes are added to it. */
typedef struct draft {
    const graft_tensor *x; /* the kernel's input, if it is read like the operands */
    uint32_t column_axes;
    bool channels_last; /* the layout that the output should have */
    bool counts_plain;  /* rows and columns count through the axes in the plain order anyway */
    uint32_t claimed;   /* bits of nodes */
    size_t last;        /* the last of them */
    chain_link links[CHAIN_LINKS];
    int length;
    const graft_tensor
        *values[CHAIN_LINKS + 1]; /* the node's output that each link meets, if any */
    uint32_t keeps, reads_kept;   /* bits of links */
} draft;

static graft_tensor *output_of(const graft_step *step, const draft *d) {
    return step->nodes[d->last]->outputs[0];
}

/* ---- From a draft to constants ---- */

static bool same_operand(const chain_link *a, const chain_link *b) {
    return a->tensor == b->tensor && a->operand.rank == b->operand.rank &&
           (a->tensor || (a->binding.buffer.handle == b->binding.buffer.handle &&
                          a->binding.buffer.offset == b->binding.buffer.offset &&
                          a->binding.workspace == b->binding.workspace &&
                          a->binding.offset == b->binding.offset));
}

/* Gives the link's operand a binding, from 1 on. Returns CHAIN_BINDINGS if none is left. */
static uint32_t bind_operand(const chain_link **bound, const chain_link *link) {
    uint32_t slot = 1;
    while (slot < CHAIN_BINDINGS && bound[slot] && !same_operand(bound[slot], link))
        slot++;
    if (slot < CHAIN_BINDINGS)
        bound[slot] = link;
    return slot;
}

static uint32_t count_numbers(const chain_link *link) {
    uint32_t function = link->function;
    if (function == LINK_clip || function == LINK_hard_sigmoid || function == LINK_elu)
        return 2;
    bool binary = function < LINK_clip || function == LINK_mod || function == LINK_fmod;
    return link->start || function == LINK_over_root || (binary && !link->operand.dtype);
}

static bool encode_links(const draft *d, const chain_link **bound, chain_constants *constants) {
    uint32_t numbers = 0;
    constants->length = (uint32_t)d->length;
    for (int i = 0; i < d->length; i++) {
        const chain_link *link = &d->links[i];
        bool kept = d->reads_kept & GRAFT_BIT(i);
        uint32_t count = count_numbers(link);
        uint32_t slot = link->operand.dtype && !kept ? bind_operand(bound, link) : OPERAND_NUMBER;
        if (slot == CHAIN_BINDINGS || numbers + count > CHAIN_NUMBERS)
            return false;
        uint32_t code = link->function | (kept ? OPERAND_KEPT : slot) << LINK_OPERAND_SHIFT |
                        (count ? numbers : NO_NUMBER) << LINK_NUMBER_SHIFT |
                        (link->swapped ? LINK_SWAPPED : 0) |
                        (d->keeps & GRAFT_BIT(i) ? LINK_KEEP : 0);
        constants->links[i / 2] |= code << i % 2 * 16;
        constants->functions[link->function / 32] |= GRAFT_BIT(link->function % 32);
        if (count > 0)
            constants->numbers[numbers++] = link->start ? link->start : bits_of(link->alpha);
        if (count > 1)
            constants->numbers[numbers++] = bits_of(link->beta);
    }
    return true;
}

/* False if the draft needs more bindings, numbers or strides than a chain has. It changes no
 * tensor, so it also serves to try a draft. */
static bool encode(const graft_step *step, const draft *d, vulkan_chain *chain) {
    chain_constants constants = {0};
    const chain_link *bound[CHAIN_BINDINGS] = {0};
    if (!encode_links(d, bound, &constants))
        return false;
    *chain = (vulkan_chain){.y = output_of(step, d)};
    graft_tensor y = *chain->y;
    choose_layout(&y, d->channels_last);
    const graft_tensor *parts[SOURCE + 1] = {&y, [SOURCE] = d->x};
    for (int slot = 1; slot < CHAIN_BINDINGS && bound[slot]; slot++) {
        parts[slot] = &bound[slot]->operand;
        chain->bindings[slot] =
            bound[slot]->tensor ? vulkan_read(bound[slot]->tensor) : bound[slot]->binding;
    }
    bool order = d->channels_last && !d->counts_plain;
    joined_axes columns = join_axes(&y, d->column_axes, order, parts, SOURCE + 1);
    joined_axes rows = join_axes(&y, ~d->column_axes, order, parts, SOURCE + 1);
    chain->bindings[0] = vulkan_write(chain->y);
    chain->columns = size_along(&y, d->column_axes);
    chain->rows = size_along(&y, ~d->column_axes);
    chain->args.columns = (uint32_t)chain->columns;
    for (int slot = 0; slot <= SOURCE; slot++) {
        if (!parts[slot])
            continue;
        uint32_t *strides = slot == SOURCE ? chain->x_strides : chain->args.strides[slot];
        strides[0] = (uint32_t)columns.strides[slot][0];
        put_strides(strides + 1, ROW_AXES, &rows, slot);
        /* y is dense, so with such strides its rows are whole vectors, or it has only one. */
        uint32_t form = form_of(parts[slot]->dtype, strides[0], rows.strides[slot], rows.count);
        if (slot == SOURCE)
            chain->x_form = form;
        else
            constants.forms |= form << slot * FORM_BITS;
    }
    put_sizes(constants.row_sizes, ROW_AXES - 1, &rows);
    memcpy(chain->constants, &constants, sizeof constants);
    return columns.count <= 1 && rows.count <= ROW_AXES;
}

static bool fits(const graft_step *step, const draft *d) {
    vulkan_chain chain;
    return encode(step, d, &chain);
}

/* ---- Claiming nodes ---- */

static bool is_offered_output(const graft_step *step, const graft_tensor *tensor) {
    for (size_t i = 0; i < step->node_count; i++)
        for (size_t j = 0; j < step->nodes[i]->output_count; j++)
            if (step->nodes[i]->outputs[j] == tensor)
                return true;
    return tensor->view_of != NULL;
}

/* A value inside the chain has no memory, and a kernel has room to keep one at a time. One that a
 * node outside the chain has yet to compute has no layout; that node's chain may take this one. */
static bool reach_operand(const graft_step *step, draft *d, const graft_tensor *operand) {
    if (!operand || !is_offered_output(step, operand))
        return true;
    int at = d->length;
    while (at >= 0 && d->values[at] != operand)
        at--;
    if (at < 0 || (d->keeps >> at != 1 && d->reads_kept >> at != 0))
        return false;
    d->keeps |= GRAFT_BIT(at);
    d->reads_kept |= GRAFT_BIT(d->length);
    return true;
}

static bool append(const graft_step *step, draft *d, const chain_links *links) {
    if (d->length + links->count > CHAIN_LINKS)
        return false;
    for (const chain_link *link = links->at; link < links->at + links->count; link++) {
        if ((link->function >= LINK_mod && !d->x) || !reach_operand(step, d, link->tensor))
            return false;
        d->links[d->length++] = *link;
    }
    d->values[d->length] = output_of(step, d);
    return fits(step, d);
}

static bool append_next_reader(vulkan_kernel *kernel, draft *d) {
    const graft_step *step = kernel->step;
    const graft_tensor *value = output_of(step, d);
    if (value->last_use == UINT32_MAX)
        return false;
    do
        d->last++;
    while (d->last < step->node_count && !(value->readers & GRAFT_BIT(d->last)));
    if (d->last == step->node_count)
        return false;
    d->claimed |= GRAFT_BIT(d->last);
    chain_links links = links_of(kernel, match_chained(step->nodes[d->last], value));
    return links.count > 0 && append(step, d, &links);
}

/* Whether only the last result need be stored. */
static bool is_closed(const draft *d) {
    for (int i = 0; i < d->length; i++)
        if (d->values[i] && (d->values[i]->readers & ~d->claimed))
            return false;
    return true;
}

static bool is_read_by(const graft_step *step, uint32_t nodes, const graft_tensor *tensor) {
    for (size_t i = 0; i < step->node_count; i++)
        for (size_t j = 0; nodes & GRAFT_BIT(i) && j < step->nodes[i]->input_count; j++)
            if (step->nodes[i]->inputs[j] == tensor)
                return true;
    return false;
}

/* Grows a draft of the kernel's own nodes to the longest claim, and settles the tensors. */
static graft_status claim(vulkan_kernel *kernel, draft *d, const chain_links *own) {
    graft_step *step = kernel->step;
    uint32_t own_nodes = d->claimed;
    while (own_nodes >> d->last > 1)
        d->last++;
    if (!append(step, d, own))
        return REFUSE(kernel, "rank",
                      "at rank %d, the operands need more than the %d strides of "
                      "a kernel",
                      output_of(step, d)->rank, ROW_AXES + 1);
    for (draft longer = *d; append_next_reader(kernel, &longer);)
        if (is_closed(&longer))
            *d = longer;
    step->claimed_nodes = d->claimed;
    /* The kernel has counted on the types of its own inputs. */
    for (int i = 0; i < d->length; i++) {
        graft_tensor *operand = d->links[i].tensor;
        if (!operand || (d->reads_kept & GRAFT_BIT(i)) || is_read_by(step, own_nodes, operand))
            continue;
        spare_conversion(operand);
        d->links[i].operand.dtype = operand->dtype;
    }
    spare_conversion(output_of(step, d));
    choose_layout(output_of(step, d), d->channels_last);
    return GRAFT_OK;
}

graft_status plan_chain_after(vulkan_kernel *kernel, uint32_t claimed, const chain_links *own,
                              uint32_t column_axes, bool channels_last, vulkan_chain *chain) {
    draft d = {.column_axes = column_axes,
               .channels_last = channels_last,
               .counts_plain = true,
               .claimed = claimed};
    graft_status status = claim(kernel, &d, own);
    if (status == GRAFT_OK)
        (void)encode(kernel->step, &d, chain);
    return status;
}

graft_status plan_chain(vulkan_kernel *kernel, const chain_links *own, uint32_t column_axes,
                        bool channels_last, vulkan_chain *chain) {
    return plan_chain_after(kernel, 1, own, column_axes, channels_last, chain);
}

/* ---- Dispatching ---- */

void chain_forbid_vectors(vulkan_chain *chain) {
    for (int slot = 0; slot < CHAIN_BINDINGS; slot++)
        chain->constants[0] &= ~((uint32_t)ACCESS_VECTOR << slot * FORM_BITS);
}

void chain_attach(const vulkan_chain *chain, vulkan_dispatch *dispatch, uint32_t *constants) {
    memcpy(dispatch->bindings, chain->bindings, sizeof chain->bindings);
    dispatch->constants = memcpy(constants, chain->constants, sizeof chain->constants);
    if (!dispatch->push) {
        dispatch->push = &chain->args;
        dispatch->push_bytes = sizeof chain->args;
    }
}

/* With no parts, the source is read by the strides that the chain has for it. */
graft_status plan_chain_launch(vulkan_kernel *kernel, const vulkan_chain *chain,
                               vulkan_binding source, int64_t parts) {
    uint32_t quads = vulkan_ceil_div(chain->columns, QUAD);
    struct {
        uint32_t chain[CHAIN_CONSTANTS], x_form, quads, summed;
    } constants = {.x_form = parts ? form_of(GRAFT_F32, 1, &chain->columns, 1) : chain->x_form,
                   .quads = chain->rows == 1 ? UNBOUNDED : quads,
                   .summed = parts > 0};
    struct {
        chain_args chain;
        uint32_t count, parts, part_stride, x_strides[4];
    } push = {chain->args,
              (uint32_t)chain->rows * quads,
              (uint32_t)parts,
              (uint32_t)(chain->rows * chain->columns),
              {0}};
    memcpy(push.x_strides, chain->x_strides, sizeof push.x_strides);
    vulkan_dispatch dispatch = {.shader = &vulkan_elementwise_shader,
                                CONSTANTS(constants),
                                PUSH(push),
                                .work = QUAD * (uint64_t)parts};
    chain_attach(chain, &dispatch, constants.chain);
    dispatch.bindings[SOURCE] = source;
    dispatch.bindings[SOURCE].written = false;
    return launch(kernel, &dispatch, chain->rows * quads);
}

/* The innermost axes of `y` in a layout, up to and including one more that is longer than 1. */
static uint32_t one_more_axis(const graft_tensor *y, uint32_t axes, bool channels_last) {
    int64_t size = size_along(y, axes);
    for (int place = 0; place < y->rank && size_along(y, axes) == size; place++)
        axes |= GRAFT_BIT(axis_at(y->rank, place, channels_last));
    return axes;
}

/* Makes the columns as many of the output's innermost axes as can be, so that it is written in
 * whole vectors, and an index takes the fewest divisions. */
static void widen_columns(const graft_step *step, draft *d) {
    const graft_tensor *y = output_of(step, d);
    draft wider = *d;
    wider.column_axes = 0;
    wider.counts_plain = !is_channels_last(y);
    for (int i = 0; i < y->rank; i++) {
        wider.column_axes = one_more_axis(y, wider.column_axes, !wider.counts_plain);
        if (fits(step, &wider))
            *d = wider;
    }
}

graft_status plan_links(vulkan_kernel *kernel, graft_tensor *x, const chain_links *links) {
    const graft_tensor *y = first_node(kernel)->outputs[0];
    draft d = {.x = x, .channels_last = is_channels_last(x) && x->rank == y->rank, .claimed = 1};
    d.column_axes = one_more_axis(y, 0, d.channels_last);
    graft_status status = claim(kernel, &d, links);
    if (status != GRAFT_OK)
        return status;
    vulkan_chain chain;
    widen_columns(kernel->step, &d);
    (void)encode(kernel->step, &d, &chain);
    return plan_chain_launch(kernel, &chain, vulkan_read(x), 0);
}
