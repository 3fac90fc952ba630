/* The lattice on which the eikonal equation is solved for a map, and the slowness of its cells. */
#ifndef SONO_MODEL_MAP_CELLS_H
#define SONO_MODEL_MAP_CELLS_H

#include "base/threads.h"
#include "model/map/speed_map.h"
#include "model/probe.h"

/* Cells are whole parts of the map's voxels, or whole numbers of them, so that every face of the
 * larger is one of the smaller. */
typedef struct {
    sono_lattice nodes;
    int kept_first[3], kept_count[3], kept_stride; /* the nodes of the tables, around the pixels */
    double wanted_step_m; /* for the usual accuracy; a large volume gets a longer one */
    double least_speed_m_per_s, most_speed_m_per_s; /* between the probe and the pixels */

    int first_cell[3]; /* counted from the map's first voxel */
    int n_parts[3], n_joined[3];
} sono_map_cells;

/* The tables will have n_tables floats for each kept node. */
sono_status sono_map_cells_choose(sono_map_cells *c, const sono_speed_map *map,
                                  const sono_probe *probe, const sono_box *pixels,
                                  double frequency_hz, size_t n_tables, sono_error *err);

/* The longest of the lattice's steps. */
double sono_map_cells_step_m(const sono_map_cells *cells);

/* Fills slowness[z][y][x]. Within a voxel the slowness has the slope that both neighbours agree on,
 * so steps stay sharp and gradients stay smooth. */
void sono_map_cells_fill(float *slowness_s_per_m, const sono_map_cells *cells,
                         const sono_speed_map *map, sono_threads *threads);

#endif
