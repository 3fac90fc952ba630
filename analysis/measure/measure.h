/* Figures of image quality. Each function adds its answer to a JSON object. */
#ifndef SONO_ANALYSIS_MEASURE_MEASURE_H
#define SONO_ANALYSIS_MEASURE_MEASURE_H

#include "base/json.h"
#include "model/grid.h"

/* An image as amplitudes, whatever it was saved as. */
typedef struct {
    sono_grid grid;
    float *values;        /* finite */
    float floor, ceiling; /* that decibels were clipped to; otherwise -1 and infinity */
} envelope_image;

/* The place, level and widths of the peak that the brightest pixel within radius_m of a place
 * belongs to; with no place, of the brightest of all. */
sono_status measure_point(cJSON *out, const envelope_image *image, const sono_point *near_m,
                          double radius_m, sono_error *err);

/* Reads --point's "X,Z" or "X,Y,Z". */
sono_status measure_parse_point(sono_point *out, const char *text, const sono_grid *grid,
                                sono_error *err);

/* "regions", one for each of --region's texts, and "contrasts" between each two of them. */
sono_status measure_regions(cJSON *out, const envelope_image *image, const char *const *texts,
                            size_t n_texts, sono_error *err);

/* The y of a grid that lies in one plane of y, for a place that leaves it out; otherwise NAN. */
double measure_plane_y_m(const sono_grid *grid);

/* Fails with "<cause>; the image spans ...". */
sono_status measure_refuse_place(const sono_grid *grid, const char *cause, sono_error *err);

#endif
