#include "fiber.hpp"

#include <cstdlib>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

#ifdef __x86_64__
/* swapcontext makes a system call, and is forty times slower. */
extern "C" void emulator_switch_stacks(void **save, void *resume);
asm(R"(
    .pushsection .text
    .globl emulator_switch_stacks
    .hidden emulator_switch_stacks
    .type emulator_switch_stacks, @function
emulator_switch_stacks:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");
#endif

namespace emulator {
namespace {

constexpr size_t STACK_BYTES = size_t{128} << 10;
constexpr size_t CACHE_LINE = 64, COLOURS = 61;

Fiber *leaving, *arriving;
size_t fibers_made;

} // namespace

Fiber::Fiber(void (*function)()) : body(function) {
    void *memory =
        mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        abort();
    stack = memory;
    /* Stacks that began at the same offset in a page would evict each other from the cache. */
    stack_bytes = STACK_BYTES - fibers_made++ % COLOURS * CACHE_LINE;
#ifdef __x86_64__
    constexpr int SAVED_REGISTERS = 6;
    void **top = reinterpret_cast<void **>(static_cast<char *>(memory) + stack_bytes);
    top[-2] = reinterpret_cast<void *>(&start);
    stack_pointer = static_cast<void *>(top - 2 - SAVED_REGISTERS);
#else
    getcontext(&context);
    context.uc_stack.ss_sp = memory;
    context.uc_stack.ss_size = stack_bytes;
    makecontext(&context, start, 0);
#endif
}

Fiber::~Fiber() {
    if (!body)
        return;
    ASAN_UNPOISON_MEMORY_REGION(stack, STACK_BYTES);
    munmap(const_cast<void *>(stack), STACK_BYTES);
}

void Fiber::start() {
    arriving->arrive();
    arriving->body();
}

void Fiber::arrive() {
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(fake_stack, &leaving->stack, &leaving->stack_bytes);
}

void Fiber::switch_to(Fiber &next) {
    leaving = this;
    arriving = &next;
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(&fake_stack, next.stack, next.stack_bytes);
#ifdef __x86_64__
    emulator_switch_stacks(&stack_pointer, next.stack_pointer);
#else
    swapcontext(&context, &next.context);
#endif
    arrive();
}

} // namespace emulator
