/* A grid cut into cells, each a box of 2^n pixels whose delays lie close together, and the cells
 * grouped into tiles, each a thread's share of work. */
#ifndef SONO_KERNELS_DAS_CPU_DAS_TILES_H
#define SONO_KERNELS_DAS_CPU_DAS_TILES_H

#include "kernels/das/das.h"

enum {
    SONO_MIN_CELL_PIXELS = 16,
    SONO_MAX_CELL_PIXELS = 64,
    SONO_MAX_TILE_PIXELS = 2048,
    SONO_MAX_TILE_CELLS = SONO_MAX_TILE_PIXELS / SONO_MIN_CELL_PIXELS,
};

typedef struct {
    size_t at[3]; /* x, y, z */
} sono_position;

typedef struct {
    size_t count[3];
    size_t cell_pixels, tile_pixels;
    size_t n_cells, n_tiles;
    sono_position tile_size;
    double step_samples[3]; /* the mean change of a pair's delay from one pixel to the next */
    /* Where a tile's pixels lie in it. Each aligned run of 2^n of them is a box. */
    uint16_t offset[SONO_MAX_TILE_PIXELS][3];
} sono_tiling;

/* Makes tiles of SONO_MAX_TILE_PIXELS. Their shape comes from a few samples of the geometry, so it
 * bears on speed alone. */
void sono_tiling_choose(sono_tiling *tiling, const sono_das_problem *problem, size_t cell_pixels);

/* A tile must be larger than a cell. */
void sono_tiling_halve(sono_tiling *tiling);

/* About how many samples lie between the least and the greatest delay of a pair over a tile's first
 * n_pixels, which is a power of two. */
double sono_tiling_spread(const sono_tiling *tiling, size_t n_pixels);

/* The first pixel of each of a tile's cells that touch the grid; returns how many there are. */
size_t sono_tile_cells(sono_position *corners, const sono_tiling *tiling, size_t tile);

/* Where a cell's pixel lies; false if that is outside the grid. */
static inline bool sono_cell_place(sono_position *place, const sono_tiling *tiling,
                                   const sono_position *corner, size_t pixel)
{
    bool inside = true;
    for (int axis = 0; axis < 3; axis++) {
        place->at[axis] = corner->at[axis] + tiling->offset[pixel][axis];
        inside &= place->at[axis] < tiling->count[axis];
    }
    return inside;
}

#endif
