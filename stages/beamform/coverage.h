/* Where a record's echoes come from. */
#ifndef SONO_STAGES_BEAMFORM_COVERAGE_H
#define SONO_STAGES_BEAMFORM_COVERAGE_H

#include "base/json.h"
#include "kernels/das/das.h"
#include "model/format.h"
#include "model/refraction/layers.h"

/* The shortest; NAN if the acquisition states no frequency. */
double sono_wavelength_between(const sono_acquisition *a, const sono_layers *layers,
                               double first_z_m, double last_z_m);

/* Reads a config's `grid`, which may be NULL or leave out x_m or z_m. What it leaves out covers the
 * whole record: in front of the elements, where the waves go, out to 45 degrees for a phased array,
 * and inside a ring. Destroy it after a failure too. */
sono_status sono_choose_grid(sono_grid *out, const cJSON *json, const sono_format *channels,
                             const sono_layers *layers, sono_error *err);

/* Refuses a grid on which every pixel would be zero whatever the samples are, or that is so much
 * larger than the record that it cannot be in metres. */
sono_status sono_check_coverage(const sono_das_problem *problem, const sono_format *channels,
                                const sono_layers *layers, bool is_urgent, sono_error *err);

/* "x -20 to 20 mm, z 5 to 45 mm". Returns text. */
char *sono_grid_text(char *text, size_t size, const sono_grid *grid);

/* A Cartesian grid over a box, with steps of at most step_m. */
sono_grid sono_grid_spanning(const sono_box *box, double step_m);

/* Reads a config's partial `grid`, which may be NULL, over a default one. */
sono_status sono_complete_grid(sono_grid *out, const cJSON *json, const sono_grid *whole,
                               sono_error *err);

#endif
