/* Sends an acquisition's legs through a sound-speed map. An element's leg is its first arrival. A
 * wave's is made of its elements' legs, as it is through layers (model/refraction/wavefront.h). */
#ifndef SONO_KERNELS_EIKONAL_MAP_LEGS_H
#define SONO_KERNELS_EIKONAL_MAP_LEGS_H

#include "base/target.h"
#include "model/aperture.h"
#include "model/map/cells.h"

typedef struct sono_map_legs sono_map_legs;

/* Until they are solved, the legs give a guess. The legs and the map must outlive it. Destroy it
 * after a failure too. */
sono_status sono_map_legs_create(sono_map_legs **out, sono_legs *legs, const sono_speed_map *map,
                                 const sono_acquisition *a, const sono_box *pixels,
                                 sono_error *err);
void sono_map_legs_destroy(sono_map_legs **legs);

const sono_map_cells *sono_map_legs_cells(const sono_map_legs *m);

/* In the target's space: the tables, and what solving them takes meanwhile. */
size_t sono_map_legs_table_bytes(const sono_map_legs *m);
size_t sono_map_legs_scratch_bytes(const sono_map_legs *m);

/* Solving then copies the elements' tables from `other`, if that has the same medium, elements and
 * lattice, and has been solved on the same target by then. It must outlive the solve. */
void sono_map_legs_follow(sono_map_legs *m, const sono_map_legs *other);

/* Makes the tables on the target, and points the legs to them. It may be called again after the
 * map's speeds have changed. */
sono_status sono_map_legs_solve(sono_map_legs *m, const sono_target *target, sono_error *err);

/* Gives the host tables too: those of the GPU if there are any. `threads` may be NULL. */
sono_status sono_map_legs_need_host(sono_map_legs *m, sono_threads *threads, sono_error *err);

#endif
