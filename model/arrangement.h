/* A list of points laid out as a grid in which neighbours lie near each other. Kernels work on
 * tiles of neighbouring pixels, and are fast only if a tile reads a short stretch of each trace. */
#ifndef SONO_MODEL_ARRANGEMENT_H
#define SONO_MODEL_ARRANGEMENT_H

#include "base/error.h"
#include "model/grid.h"

typedef struct {
    sono_grid grid;   /* may hold a few points twice, to fill its last row */
    uint32_t *places; /* the pixel of each point of the list */
    uint32_t *points; /* the point of the list at each pixel */
} sono_arrangement;

/* Destroy it after a failure too. */
sono_status sono_arrangement_create(sono_arrangement *out, const sono_grid *list, sono_error *err);
void sono_arrangement_destroy(sono_arrangement *arrangement);

#endif
