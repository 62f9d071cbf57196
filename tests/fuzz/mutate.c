#include "mutate.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_VALUES = 1024, LONGEST_WORD = 64 };

size_t mutate_pick(uint64_t *state, size_t count) {
    return (size_t)random_between(state, 0, (int64_t)count - 1);
}

int64_t mutate_integer(uint64_t *state) {
    static const int64_t sizes[] = {7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 64, 65, 128, 257};
    static const int64_t edges[] = {
        65536,     INT32_MAX, INT32_MIN,        INT64_C(1) << 31, INT64_C(1) << 32,
        INT64_MAX, INT64_MIN, INT64_C(1) << 40, INT64_C(1) << 56, INT64_C(1) << 62};
    size_t kind = mutate_pick(state, 10);
    if (kind < 6)
        return random_between(state, kind < 2 ? -3 : 1, 6);
    return kind < 9 ? MUTATE_PICK(state, sizes) : MUTATE_PICK(state, edges);
}

double mutate_real(uint64_t *state) {
    static const double reals[] = {0,   0.1,  0.25,  0.5,  0.7,   1,     1.5,      2,         3,
                                   -.5, 1e-9, 1e-42, 1e30, -1e30, 1e300, INFINITY, -INFINITY, NAN};
    return MUTATE_PICK(state, reals);
}

cJSON *mutate_choice(uint64_t *state, const char *choices) {
    size_t at = mutate_pick(state, strlen(choices));
    while (at && choices[at - 1] != '|')
        at--;
    char word[LONGEST_WORD];
    snprintf(word, sizeof word, "%.*s", (int)strcspn(choices + at, "|"), choices + at);
    return cJSON_CreateString(word);
}

/* Every value below the root, with what holds it. */
typedef struct census {
    cJSON *values[MOST_VALUES], *parents[MOST_VALUES];
    size_t count;
} census;

static void add_children(census *all, cJSON *parent) {
    for (cJSON *child = parent->child; child && all->count < MOST_VALUES; child = child->next) {
        all->parents[all->count] = parent;
        all->values[all->count++] = child;
    }
}

static cJSON *new_number(uint64_t *state, bool whole) {
    double number = whole ? (double)mutate_integer(state) : mutate_real(state);
    if (fabs(number) <= 0x1p53 || (!whole && isfinite(number)))
        return cJSON_CreateNumber(number);
    char spelled[LONGEST_WORD];
    snprintf(spelled, sizeof spelled, "%.0f", whole && number > 0 ? nextafter(number, 0) : number);
    return cJSON_CreateString(spelled);
}

static void replace(const census *all, size_t index, const cJSON *model) {
    cJSON *fresh = cJSON_Duplicate(model, true);
    cJSON *old = all->values[index];
    char *key = fresh->string;
    fresh->string = old->string;
    old->string = key;
    cJSON_ReplaceItemViaPointer(all->parents[index], old, fresh);
}

/* Sizes and types must agree across a graph, so half of the time all that are equal change. */
static void change_leaf(const census *all, size_t index, const char *words, uint64_t *state) {
    cJSON *old = cJSON_Duplicate(all->values[index], false);
    cJSON *fresh = NULL;
    if (cJSON_IsBool(old))
        fresh = cJSON_CreateBool(cJSON_IsFalse(old));
    else if (cJSON_IsString(old))
        fresh = mutate_choice(state, words);
    else
        fresh = new_number(state, old->valuedouble == old->valueint && mutate_pick(state, 8));
    bool everywhere = mutate_pick(state, 2);
    for (size_t i = 0; i < all->count; i++)
        if (i == index || (everywhere && cJSON_Compare(all->values[i], old, true)))
            replace(all, i, fresh);
    cJSON_Delete(old);
    cJSON_Delete(fresh);
}

void mutate_json(cJSON *root, const char *words, uint64_t *state) {
    enum { REMOVE, REPEAT, COPY_ANOTHER, KINDS = 12, TRIES_FOR_A_NUMBER = 3 };
    census all = {.count = 0};
    add_children(&all, root);
    for (size_t i = 0; i < all.count; i++)
        add_children(&all, all.values[i]);
    if (!all.count)
        return;
    size_t index = mutate_pick(state, all.count);
    for (int i = 0; i < TRIES_FOR_A_NUMBER && !cJSON_IsNumber(all.values[index]); i++)
        index = mutate_pick(state, all.count);
    cJSON *value = all.values[index];
    size_t kind = mutate_pick(state, KINDS);
    if (kind == REMOVE)
        cJSON_Delete(cJSON_DetachItemViaPointer(all.parents[index], value));
    else if (kind == REPEAT)
        cJSON_AddItemToArray(all.parents[index], cJSON_Duplicate(value, true));
    else if (kind == COPY_ANOTHER || cJSON_IsArray(value) || cJSON_IsObject(value))
        replace(&all, index, all.values[mutate_pick(state, all.count)]);
    else
        change_leaf(&all, index, words, state);
}

size_t mutate_splice(cJSON *json, uint8_t *data, size_t start, size_t end, size_t size,
                     size_t max_size) {
    char *text = cJSON_PrintUnformatted(json);
    if (!text)
        abort();
    size_t length = strlen(text);
    size_t new_size = size - (end - start) + length;
    if (new_size <= max_size) {
        memmove(data + start + length, data + end, size - end);
        memcpy(data + start, text, length); /* NOLINT(bugprone-not-null-terminated-result) */
    }
    free(text);
    cJSON_Delete(json);
    return new_size <= max_size ? new_size : 0;
}
