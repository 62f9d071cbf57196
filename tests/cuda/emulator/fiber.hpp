/* Stacks to switch between, with AddressSanitizer told of each switch. */
#ifndef EMULATOR_FIBER_HPP
#define EMULATOR_FIBER_HPP

#include <cstddef>
#include <ucontext.h>

namespace emulator {

class Fiber {
  public:
    /* Stands for the thread that first switches away from it. */
    Fiber() = default;
    /* `body` never returns. */
    explicit Fiber(void (*body)());
    ~Fiber();
    Fiber(const Fiber &) = delete;
    Fiber &operator=(const Fiber &) = delete;

    /* Called on the running fiber. Returns when another switches back to it. */
    void switch_to(Fiber &next);

  private:
    static void start();
    void arrive();

    void (*body)() = nullptr;
    const void *stack = nullptr;
    size_t stack_bytes = 0;
    void *fake_stack = nullptr;
#ifdef __x86_64__
    void *stack_pointer = nullptr;
#else
    ucontext_t context;
#endif
};

} // namespace emulator
#endif
