/* A caller's buffer between two pages that cannot be touched. */
#ifndef GRAFT_CONFORM_GUARDED_H
#define GRAFT_CONFORM_GUARDED_H

#include "test_case.h"

typedef enum guarded_place {
    AT_START,   /* a read before the buffer crashes */
    AT_END,     /* a read past it does */
    MISALIGNED, /* with no more than its element's alignment */
} guarded_place;

typedef struct guarded {
    ndarray array; /* its data lies within `pages` */
    unsigned char *pages;
    size_t mapped_bytes;
} guarded;

void guarded_create(guarded *buffer, const graft_port *port);
void guarded_destroy(guarded *buffer);

/* Moves the buffer, and fills it and its surroundings with poison that differs for each place. */
void guarded_move(guarded *buffer, guarded_place place);

/* NULL, or where the poison around a buffer at `place` was overwritten. */
const char *guarded_damage(const guarded *buffer, guarded_place place);

#endif
