/* beamform.sound_speed_map: flight times through any medium. */
#ifndef SONO_STAGES_BEAMFORM_MEDIUM_MAP_H
#define SONO_STAGES_BEAMFORM_MEDIUM_MAP_H

#include "kernels/eikonal/map_legs.h"
#include "kernels/problems.h"
#include "stages/map_keys.h"

typedef struct {
    const cJSON *json; /* NULL if the stage has no map */
    sono_speed_map map;
    sono_map_legs *legs;
} sono_medium_map;

/* Reads the map. `column` gets level layers that stand for it under the middle of the probe, by
 * which the default grid is chosen. Destroy both after a failure too. */
sono_status sono_medium_map_create(sono_medium_map *out, sono_layers *column, sono_stage *stage,
                                   const cJSON *json, const sono_probe *probe, sono_error *err);
void sono_medium_map_destroy(sono_medium_map *m);

/* Cuts the axes that `grid_json` leaves to the default down to the map. */
void sono_medium_map_clip(sono_grid *grid, const sono_medium_map *m, const cJSON *grid_json);

/* The median speed over the grid, which stands for the medium in a Doppler velocity. */
double sono_medium_map_median(const sono_medium_map *m, const sono_grid *grid);

/* In configure: refuses a grid that the map does not cover, and changes the setup's legs. */
sono_status sono_medium_map_apply(sono_medium_map *m, sono_stage *stage, sono_das_setup *setup,
                                  const sono_acquisition *a, sono_error *err);

#endif
