/* Mutations that keep a file well formed, so that most inputs get past its parser. Only a build
 * with libFuzzer has them. */
#ifndef GRAFT_TESTS_MUTATE_H
#define GRAFT_TESTS_MUTATE_H

#include "../../tools/common/random.h"

#include <cJSON.h>
#include <stdbool.h>
#include <stddef.h>

/* libFuzzer's own mutation of bytes, and the hook that takes its place. Each gives the new size. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

/* One mutation in this many is left to libFuzzer. */
enum { BYTEWISE_ODDS = 5 };

/* A number below `count`, which is not 0. */
size_t mutate_pick(uint64_t *state, size_t count);
#define MUTATE_PICK(state, array) ((array)[mutate_pick(state, sizeof(array) / sizeof *(array))])

/* Mostly a plausible size or axis, and sometimes the edge of a type. */
int64_t mutate_integer(uint64_t *state);
double mutate_real(uint64_t *state);

/* One of the words "a|b|c". */
cJSON *mutate_choice(uint64_t *state, const char *choices);

/* Changes, repeats or removes one value. `words` are strings worth trying, as "a|b|c". */
void mutate_json(cJSON *root, const char *words, uint64_t *state);

/* Deletes `json`, having put it in place of `data[start..end)`. Returns the new size, or 0 if that
 * would pass `max_size`. */
size_t mutate_splice(cJSON *json, uint8_t *data, size_t start, size_t end, size_t size,
                     size_t max_size);

#endif
