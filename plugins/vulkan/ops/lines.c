/* The ops that work along each line of one axis: cumsum, top_k and dft. */
#include "reduce.h"
#include "rows.h"

extern const vulkan_shader vulkan_cumsum_shader, vulkan_top_k_shader, vulkan_dft_shader;

enum { FIRST_RUN = 32, LARGEST_RADIX = 16, ENOUGH_LINES = 4096 };

graft_status vulkan_prepare_cumsum(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    const graft_tensor *x = node->inputs[0];
    int axis = (int)graft_attr_int(node, "axis");
    int64_t size = x->shape[axis], lines = graft_element_count(x) / size;
    uint32_t team =
        lines >= ENOUGH_LINES && size <= MAX_ROUNDS ? 1 : team_for(kernel, size, GROUP_SIZE);
    uint32_t stretch = vulkan_ceil_div(size, team);
    if (stretch > MAX_ROUNDS)
        return REFUSE(kernel, "axis", "the axis has %lld elements, and the kernel takes %d",
                      (long long)size, MAX_ROUNDS * GROUP_SIZE);
    uint32_t constants[] = {x->dtype, team, graft_attr_int(node, "exclusive") != 0,
                            graft_attr_int(node, "reverse") != 0};
    uint32_t push[] = {(uint32_t)lines, (uint32_t)size, (uint32_t)span_of(x, axis + 1, x->rank),
                       stretch};
    vulkan_dispatch dispatch = {.shader = &vulkan_cumsum_shader,
                                CONSTANTS(constants),
                                PUSH(push),
                                .bindings = {vulkan_read(x), vulkan_write(node->outputs[0])},
                                .work = 3 * stretch + team};
    return launch(kernel, &dispatch, lines * team);
}

/* The workspace that passes take turns to write, made when it is first needed. */
static vulkan_binding pass_buffer(vulkan_kernel *kernel, vulkan_binding *pair, int pass,
                                  size_t bytes) {
    if (pass < 2)
        pair[pass] = vulkan_workspace(kernel, bytes);
    return pair[pass % 2];
}

graft_status vulkan_prepare_top_k(vulkan_kernel *kernel) {
    enum { AFTER = 4 };
    const graft_node *node = first_node(kernel);
    const graft_tensor *x = node->inputs[0];
    int axis = (int)graft_attr_int(node, "axis");
    int64_t count = graft_element_count(x), size = x->shape[axis];
    vulkan_binding pair[2], sorted = {0};
    graft_status status = GRAFT_OK;
    bool last = false;
    for (int pass = 0; !last && status == GRAFT_OK; pass++) {
        int64_t run = (int64_t)FIRST_RUN << pass;
        last = run >= size;
        uint32_t constants[] = {x->dtype, graft_attr_int(node, "largest") != 0, pass == 0, last};
        uint32_t push[] = {(uint32_t)count, (uint32_t)size, (uint32_t)span_of(x, axis + 1, x->rank),
                           (uint32_t)graft_attr_int(node, "k"), (uint32_t)run};
        vulkan_dispatch dispatch = {
            .shader = &vulkan_top_k_shader,
            CONSTANTS(constants),
            PUSH(push),
            .bindings = {vulkan_read(x), vulkan_write(last ? node->outputs[0] : NULL),
                         vulkan_write(last ? node->outputs[1] : NULL), sorted},
            .work = FIRST_RUN};
        sorted = last ? vulkan_read(NULL)
                      : pass_buffer(kernel, pair, pass, (size_t)count * sizeof(uint32_t));
        dispatch.bindings[AFTER] = vulkan_written(sorted);
        status = launch(kernel, &dispatch, count);
    }
    return status;
}

/* The largest factor up to LARGEST_RADIX, or else the smallest. */
static int64_t radix_of(int64_t length) {
    for (int64_t radix = LARGEST_RADIX; radix > 1; radix--)
        if (length % radix == 0)
            return radix;
    for (int64_t radix = LARGEST_RADIX + 1; radix * radix <= length; radix++)
        if (length % radix == 0)
            return radix;
    return length;
}

static graft_status plan_roots(vulkan_kernel *kernel, int64_t length, bool inverse,
                               vulkan_binding *table) {
    const double turn = 6.28318530717958647692;
    const graft_host *host = kernel->step->host;
    if ((uint64_t)length > kernel->features->max_range / (2 * sizeof(float)))
        return REFUSE(kernel, "length", "length=%lld is beyond the device's buffers",
                      (long long)length);
    size_t bytes = (size_t)length * 2 * sizeof(float);
    float *roots = host->allocate(host, bytes);
    if (!roots)
        return graft_fail(kernel->reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for the roots");
    for (int64_t i = 0; i < length; i++) {
        double angle = (inverse ? turn : -turn) * (double)i / (double)length;
        roots[2 * i] = (float)cos(angle);
        /* An exact zero here keeps a real signal's highest frequency real. */
        roots[2 * i + 1] = 2 * i == length ? 0 : (float)sin(angle);
    }
    graft_status status = vulkan_table(kernel, roots, bytes, table);
    host->release(host, roots);
    return status;
}

graft_status vulkan_prepare_dft(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    const graft_tensor *x = node->inputs[0], *y = node->outputs[0];
    int axis = (int)graft_attr_int(node, "axis");
    int64_t length = graft_attr_int(node, "length"), inner = span_of(x, axis + 1, x->rank - 1);
    int64_t signals = span_of(x, 0, axis) * inner, size = x->shape[axis];
    bool inverse = graft_attr_int(node, "inverse"), to_real = y->shape[y->rank - 1] == 1;
    int64_t terms = to_real ? length / 2 + 1 : length;
    terms = terms < size ? terms : size;
    vulkan_binding pair[2], source = vulkan_read(x), roots;
    graft_status status = plan_roots(kernel, length, inverse, &roots);
    int64_t done = 1;
    for (int pass = 0; (pass == 0 || done < length) && status == GRAFT_OK; pass++) {
        int64_t radix = radix_of(length / done);
        if (radix > MAX_ROUNDS)
            return REFUSE(kernel, "length", "length=%lld has a prime factor above the kernel's %d",
                          (long long)length, MAX_ROUNDS);
        bool first = pass == 0, last = done * radix == length;
        int64_t results = last ? y->shape[axis] : length;
        vulkan_binding target =
            last ? vulkan_read(y)
                 : pass_buffer(kernel, pair, pass, (size_t)(signals * length) * 2 * sizeof(float));
        uint32_t constants[] = {first ? x->dtype : GRAFT_F32, last ? y->dtype : GRAFT_F32,
                                first && x->shape[x->rank - 1] == 1, first && to_real,
                                last && to_real};
        uint32_t push[] = {(uint32_t)(signals * results),
                           (uint32_t)length,
                           (uint32_t)inner,
                           (uint32_t)size,
                           (uint32_t)terms,
                           (uint32_t)results,
                           (uint32_t)radix,
                           (uint32_t)done,
                           bits_of(last && inverse ? 1 / (double)length : 1)};
        vulkan_dispatch dispatch = {.shader = &vulkan_dft_shader,
                                    CONSTANTS(constants),
                                    PUSH(push),
                                    .bindings = {source, vulkan_written(target), roots},
                                    .work = QUAD * (uint64_t)radix};
        status = launch(kernel, &dispatch, signals * results);
        source = target;
        size = terms = length;
        done *= radix;
    }
    return status;
}
