/* What the small benchmarks share. */
#ifndef GRAFT_BENCH_CLOCK_H
#define GRAFT_BENCH_CLOCK_H

#include <stdlib.h>
#include <time.h>

static inline double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static inline int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorts the times. */
static inline double percentile(double *times, size_t count, size_t percent) {
    qsort(times, count, sizeof *times, by_value);
    return times[(count - 1) * percent / 100];
}

#endif
