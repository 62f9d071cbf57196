/* The measure behind "did you mean". It depends on nothing, so the command includes it too. */
#ifndef GRAFT_EDIT_DISTANCE_H
#define GRAFT_EDIT_DISTANCE_H

#include <ctype.h>
#include <stddef.h>
#include <stdint.h>

enum { EDIT_LONGEST_WORD = 127 };

/* Insertions, deletions, changes and swaps of neighbours, ignoring case. */
static inline size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    uint8_t rows[3][EDIT_LONGEST_WORD + 1] = {{0}};
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = (uint8_t)j;
    for (size_t i = 1; i <= a_length; i++) {
        uint8_t *row = rows[i % 3];
        const uint8_t *above = rows[(i + 2) % 3];
        row[0] = (uint8_t)i;
        for (size_t j = 1; j <= b_length; j++) {
            int least = above[j - 1] +
                        (tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]));
            int before = above[j] < row[j - 1] ? above[j] : row[j - 1];
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1] &&
                rows[(i + 1) % 3][j - 2] < before)
                before = rows[(i + 1) % 3][j - 2];
            row[j] = (uint8_t)(before < least ? before + 1 : least);
        }
    }
    return rows[a_length % 3][b_length];
}

#endif
