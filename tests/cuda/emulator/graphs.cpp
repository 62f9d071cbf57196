#include "graphs.hpp"

#include <set>

struct CUgraphExec_st {
    CUcontext context;
    CUgraph source; /* until that is destroyed */
    std::deque<CUgraphNode_st> nodes;
};

using namespace emulator;

static std::set<CUgraphExec> executables;

CUresult cuGraphCreate(CUgraph *graph, unsigned) {
    DRIVER_CALL(CONTEXT);
    *graph = new CUgraph_st;
    counts.objects++;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS *launch) {
    DRIVER_CALL(CONTEXT);
    if (graph->nodes.empty() ? count != 0 : count != 1 || *dependencies != &graph->nodes.back())
        return violation(CUDA_ERROR_INVALID_VALUE, "the node does not follow the last one");
    Work work;
    if (CUresult error = make_launch(*launch, work))
        return error;
    *node = &graph->nodes.emplace_back(CUgraphNode_st{std::move(work)});
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long) {
    DRIVER_CALL(CONTEXT | NO_CAPTURE);
    *executable = new CUgraphExec_st{current_context(), graph, graph->nodes};
    executables.insert(*executable);
    counts.objects++;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *launch) {
    DRIVER_CALL(CONTEXT);
    for (size_t i = 0; executable->source && i < executable->nodes.size(); i++)
        if (node == &executable->source->nodes[i]) {
            counts.node_updates++;
            return make_launch(*launch, executable->nodes[i].work);
        }
    return violation(CUDA_ERROR_INVALID_VALUE, "the node is not in the executable's graph");
}

CUresult cuGraphUpload(CUgraphExec, CUstream stream) {
    DRIVER_CALL(CONTEXT);
    return enqueue(stream, [] { return CUDA_SUCCESS; });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    DRIVER_CALL(CONTEXT);
    if (executable->context != current_context() || is_capturing(stream))
        return violation(CUDA_ERROR_INVALID_VALUE, "the graph cannot run on this stream");
    for (const CUgraphNode_st &node : executable->nodes)
        if (CUresult error = enqueue(stream, node.work))
            return error;
    counts.graph_launches++;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    DRIVER_CALL(CONTEXT | FREES);
    for (CUgraphExec executable : executables)
        if (executable->source == graph)
            executable->source = nullptr;
    delete graph;
    counts.objects--;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    DRIVER_CALL(CONTEXT | FREES);
    executables.erase(executable);
    delete executable;
    counts.objects--;
    return CUDA_SUCCESS;
}
