/* Lists of a string attribute's values. One list gives a kernel its enumeration and the table its
 * row, so that the table admits no value that has no code. A list is a macro of X and OR: X takes a
 * value's constant, its name and any further columns, and OR stands between values. */
#ifndef COMMON_CHOICE_H
#define COMMON_CHOICE_H

#include <graft/plugin.h>

#define CHOICE_CONSTANT(constant, ...) constant,
#define CHOICE_FIRST(first, ...) first
#define CHOICE_NAME(constant, ...) CHOICE_FIRST(__VA_ARGS__, )
#define CHOICE_ELEMENT(...) CHOICE_NAME(__VA_ARGS__),

/* A list's part of a row's term, such as "dcr|crd". */
#define CHOICE_TERM(list) list(CHOICE_NAME, "|")

/* The place of an attribute's value in a list. The table has seen to it that it is there. */
#define CHOICE_OF(node, attribute, list)                                                           \
    choice_index(graft_attr_string(node, attribute),                                               \
                 (const char *const[]){list(CHOICE_ELEMENT, ) NULL})

static inline int choice_index(const char *value, const char *const *names) {
    int index = 0;
    while (names[index + 1] && strcmp(value, names[index]) != 0)
        index++;
    return index;
}

#endif
