/* Prints how many GFLOP/s of f32 multiply-adds some threads reach with no memory traffic.
 *
 *   fma_peak THREADS */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CHAINS = 12, STEPS = 20000000, TRIALS = 4, MAX_THREADS = 256 };

/* Independent chains hide the latency of a multiply-add. Gives the floating-point operations. */
#define DEFINE_BURN(name, bytes)                                                                   \
    static double name(void) {                                                                     \
        typedef float vector __attribute__((vector_size(bytes)));                                  \
        volatile vector unknown = {0};                                                             \
        vector factor = unknown, sums[CHAINS];                                                     \
        for (int i = 0; i < CHAINS; i++)                                                           \
            sums[i] = unknown;                                                                     \
        for (int step = 0; step < STEPS; step++)                                                   \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) sums[i] += factor * sums[i]; \
        for (int i = 0; i < CHAINS; i++)                                                           \
            unknown = sums[i];                                                                     \
        return 2.0 * STEPS * CHAINS * (bytes) / sizeof(float);                                     \
    }

DEFINE_BURN(burn_128, 16)
#if defined(__x86_64__)
__attribute__((target("avx2,fma"))) DEFINE_BURN(burn_256, 32) __attribute__((target("avx512f")))
DEFINE_BURN(burn_512, 64)
#endif

    static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void *burn(void *operations) {
    double (*widest)(void) = burn_128;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        widest = __builtin_cpu_supports("avx512f") ? burn_512 : burn_256;
#endif
    *(double *)operations = widest();
    return NULL;
}

int main(int argc, char **argv) {
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > MAX_THREADS) {
        fprintf(stderr, "usage: fma_peak THREADS\n");
        return 2;
    }
    double best = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        pthread_t threads[MAX_THREADS];
        double operations[MAX_THREADS], start = seconds();
        for (long i = 1; i < count; i++)
            if (pthread_create(&threads[i], NULL, burn, &operations[i]) != 0)
                return 1;
        burn(&operations[0]);
        for (long i = 1; i < count; i++)
            pthread_join(threads[i], NULL);
        double gflops = operations[0] * (double)count / (seconds() - start) / 1e9;
        best = gflops > best ? gflops : best;
    }
    printf("%.1f\n", best);
    return 0;
}
