#include "../self_test.h"

graft_status vulkan_self_test(vulkan_session *session, const graft_host *host,
                              const vulkan_features *features, graft_reason *reason) {
    (void)host, (void)features;
    float in[] = {-1, 2}, out[] = {9, 9};
    graft_tensor x = {sizeof x, GRAFT_F32, 1, {2}, {1}, .data = in}, y = x;
    graft_tensor *tensors[] = {&x, &y};
    y.data = out;
    graft_node node = {sizeof node, "test", "unary", tensors, 1, tensors + 1, .output_count = 1};
    char kernel[64];
    graft_status status = vulkan_run_node(session, &node, kernel, reason);
    if (status == GRAFT_OK && (out[0] != 0 || out[1] != 2))
        vulkan_withdraw(session, node.op, &(graft_reason){"", "relu gave a wrong result"});
    return status;
}
