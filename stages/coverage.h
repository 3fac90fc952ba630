/* Where a record's echoes come from. */
#ifndef SONO_STAGES_COVERAGE_H
#define SONO_STAGES_COVERAGE_H

#include "kernels/das.h"
#include "model/format.h"
#include "model/layers.h"

/* The shortest; NAN if the acquisition states no frequency. */
double sono_wavelength_between(const sono_acquisition *a, const sono_layers *layers,
                               double first_z_m, double last_z_m);

/* A grid over the whole record, at half a wavelength or finer: in front of the elements, out to 45
 * degrees for a phased array, and inside a ring. */
sono_status sono_default_grid(sono_grid *out, const sono_format *channels,
                              const sono_layers *layers, sono_error *err);

/* Refuses a grid on which every pixel would be zero whatever the samples are, or that is so much
 * larger than the record that it cannot be in metres. */
sono_status sono_check_coverage(const sono_das_problem *problem, const sono_format *channels,
                                const sono_layers *layers, bool is_urgent, sono_error *err);

/* "x -20 to 20 mm, z 5 to 45 mm". Returns text. */
char *sono_grid_text(char *text, size_t size, const sono_grid *grid);

#endif
