/* What the files of this folder share. Each figure is added to a JSON object. */
#ifndef SONO_ANALYSIS_MEASURE_FIGURES_H
#define SONO_ANALYSIS_MEASURE_FIGURES_H

#include "analysis/measure/measure.h"

/* An image as amplitudes, whatever it was saved as. */
typedef struct {
    sono_grid grid;
    float *values;        /* finite */
    float floor, ceiling; /* that decibels were clipped to; otherwise -1 and infinity */
    double radius_m;      /* within which a point's peak is looked for */
    const char *dashes;   /* what an error puts before an option's name */
} envelope_image;

/* Adds the position, level and widths of a peak. It is the one that the brightest pixel near a
 * point belongs to or, with no point, the brightest pixel of all. */
sono_status sono_measure_point(cJSON *out, const envelope_image *image, const sono_point *near_m,
                               sono_error *err);

/* Adds "regions", and "contrasts" between each two of them. */
sono_status sono_measure_regions(cJSON *out, const envelope_image *image,
                                 const sono_measure_place *places, size_t n_places,
                                 sono_error *err);

/* Reads X, Z or X, Y, Z. */
sono_status sono_measure_read_point(sono_point *out, const sono_measure_place *place,
                                    const sono_grid *grid, sono_error *err);

/* The y of a grid that lies in one plane of y, for a place that leaves it out; otherwise NAN. */
double sono_measure_plane_y_m(const sono_grid *grid);

/* Fails with "<cause>; the image spans ...". */
sono_status sono_measure_refuse_place(const sono_grid *grid, const char *cause, sono_error *err);

sono_status sono_measure_check_frame(const sono_measure_request *request, size_t n_frames,
                                     sono_error *err);

#endif
