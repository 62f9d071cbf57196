// Graft from C++, with owning pointers and exceptions. It upscales a grey image of floats.
#include <graft/graft.h>

#include <cmath>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <vector>

namespace {

struct Destroy {
    void operator()(graft_runtime *runtime) const {
        graft_runtime_destroy(runtime);
    }
    void operator()(graft_graph *graph) const {
        graft_graph_destroy(graph);
    }
    void operator()(graft_executor *executor) const {
        graft_executor_destroy(executor);
    }
};
template <typename T> using Owned = std::unique_ptr<T, Destroy>;

// Every function that can fail takes a graft_error last.
template <typename Function, typename... Arguments>
void call(Function function, Arguments... arguments) {
    graft_error error;
    if (function(arguments..., &error) != GRAFT_OK)
        throw std::runtime_error(error.message);
}

// Those that make an object return it just before that.
template <typename T, typename Function, typename... Arguments>
Owned<T> make(Function function, Arguments... arguments) {
    T *made = nullptr;
    call(function, arguments..., &made);
    return Owned<T>(made);
}

// The executor keeps the runtime and the graph alive.
Owned<graft_executor> prepare(const char *path, int64_t side) {
    graft_runtime_options setup{};
    setup.size = sizeof setup;
#ifdef LINKED_PLUGINS
    setup.no_default_plugins = true;
#endif
    auto runtime = make<graft_runtime>(graft_runtime_create, &setup);
#ifdef LINKED_PLUGINS
    call(graft_plugin_register, runtime.get(), graft_cpu_ref_entry);
    call(graft_plugin_register, runtime.get(), graft_cpu_simd_entry);
#endif
    auto graph = make<graft_graph>(graft_graph_load, runtime.get(), path, nullptr);

    graft_binding image{};
    image.size = sizeof image;
    image.rank = 4;
    image.shape[0] = 1;
    image.shape[1] = 3;
    image.shape[2] = image.shape[3] = side;
    graft_executor_options options{};
    options.size = sizeof options;
    options.bindings = &image;
    options.binding_count = 1;
    return make<graft_executor>(graft_executor_create, graph.get(), &options);
}

} // namespace

int main(int argc, char **argv) try {
    if (argc != 2)
        throw std::runtime_error("give the path of upscale.json");
    const size_t side = 32;
    const float grey = 0.5F;
    auto executor = prepare(argv[1], side);
    size_t in_bytes = graft_executor_input(executor.get(), 0)->bytes;
    size_t out_bytes = graft_executor_output(executor.get(), 0)->bytes;
    std::vector<float> small(in_bytes / sizeof(float), grey);
    std::vector<float> big(out_bytes / sizeof(float));
    graft_input in{small.data(), in_bytes, 0, 0};
    graft_output out{big.data(), out_bytes, 0, 0};
    call(graft_run, executor.get(), &in, 1, &out, 1);

    float centre = big.at(side * 2 * side + side);
    std::cout << "Graft " << graft_version() << ": " << grey << " became " << centre << '\n';
    return std::abs(centre - grey) < 0.01F ? 0 : 1;
} catch (const std::exception &failure) {
    std::cerr << failure.what() << '\n';
    return 1;
}
