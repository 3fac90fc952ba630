/* Evenly spaced nodes that hold flight times through a sound-speed map. */
#ifndef SONO_MODEL_MAP_LATTICE_H
#define SONO_MODEL_MAP_LATTICE_H

#include "model/grid.h"

/* The axes are x, y and z, and values are stored [z][y][x]. Along an axis with a single node the
 * values are the same everywhere. */
typedef struct {
    double first_m[3];
    double nodes_per_m[3];
    int count[3];
} sono_lattice;

SONO_INLINE size_t sono_lattice_size(const sono_lattice *l)
{
    return (size_t)l->count[0] * (size_t)l->count[1] * (size_t)l->count[2];
}

SONO_INLINE sono_point sono_lattice_point(const sono_lattice *l, size_t node)
{
    const size_t nx = (size_t)l->count[0], ny = (size_t)l->count[1];
    const size_t ix = node % nx, iy = node / nx % ny, iz = node / nx / ny;
    sono_point p = {l->first_m[0] + (double)ix / l->nodes_per_m[0],
                    l->first_m[1] + (double)iy / l->nodes_per_m[1],
                    l->first_m[2] + (double)iz / l->nodes_per_m[2]};
    return p;
}

/* The nodes around a point. A point outside the lattice counts as the nearest one inside it. */
typedef struct {
    size_t first, steps[3];
    float shares[3];
} sono_lattice_cell;

SONO_INLINE sono_lattice_cell sono_lattice_find(const sono_lattice *l, sono_point p)
{
    const double at_m[3] = {p.x, p.y, p.z};
    sono_lattice_cell cell = {0, {0, 0, 0}, {0, 0, 0}};
    size_t step = 1;
    for (int i = 0; i < 3; step *= (size_t)l->count[i++]) {
        if (l->count[i] == 1)
            continue;
        const double at = (at_m[i] - l->first_m[i]) * l->nodes_per_m[i];
        const double inside = SONO_MAX(SONO_MIN(at, l->count[i] - 1.0), 0.0);
        const int before = SONO_MIN((int)inside, l->count[i] - 2);
        cell.first += (size_t)before * step;
        cell.steps[i] = step;
        cell.shares[i] = (float)(inside - before);
    }
    return cell;
}

/* Linear along each axis. The differences between nodes are small, so only the last sum needs
 * float64. */
SONO_INLINE double sono_lattice_read(const float *values, const sono_lattice_cell *cell)
{
    const float *v = values + cell->first;
    float planes[2];
    for (size_t k = 0; k < 2; k++) {
        float rows[2];
        for (size_t j = 0; j < 2; j++) {
            const float *row = v + k * cell->steps[2] + j * cell->steps[1];
            rows[j] = row[0] - v[0] + cell->shares[0] * (row[cell->steps[0]] - row[0]);
        }
        planes[k] = rows[0] + cell->shares[1] * (rows[1] - rows[0]);
    }
    return (double)v[0] + (double)(planes[0] + cell->shares[2] * (planes[1] - planes[0]));
}

#endif
