/* What the files of this folder share. Each figure is added to a JSON object. */
#ifndef SONO_ANALYSIS_MEASURE_FIGURES_H
#define SONO_ANALYSIS_MEASURE_FIGURES_H

#include "analysis/measure/measure.h"

/* An image as amplitudes, whatever it was saved as. */
typedef struct {
    sono_grid grid;
    float *values;        /* finite */
    bool *is_negative;    /* [pixel] of a signed image; otherwise NULL */
    float floor, ceiling; /* that decibels were clipped to; otherwise -1 and infinity */
    double radius_m;      /* within which a point's peak is looked for */
    const char *dashes;   /* what an error puts before an option's name */

    const sono_box *zone; /* where indications are looked for; NULL for everywhere */
    double strongest;     /* the value that is 0 dB for them */
} envelope_image;

/* Refuses a grid that is a list of points. */
sono_status sono_measure_need_rows(const envelope_image *image, sono_error *err);

/* Gives the peak that the brightest pixel near a point belongs to or, with no point, the brightest
 * pixel of the zone. If the image is blank there it fails, or with may_be_blank gives SIZE_MAX. */
sono_status sono_measure_find_peak(size_t *pixel, const envelope_image *image,
                                   const sono_point *near_m, bool may_be_blank, sono_error *err);

/* Returns the height of the peak at a pixel, and gives its place between pixels. */
double sono_measure_summit(sono_point *place_m, const envelope_image *image, size_t pixel);

/* Adds the position, level and widths of that peak. */
void sono_measure_point(cJSON *out, const envelope_image *image, size_t pixel);

/* Adds a row for each of these peaks or, with NULL, for each that stands out, and adds the number
 * that were left out to *n_unlisted. `noise` is its root mean square, or NAN for an estimate. */
sono_status sono_measure_indications(cJSON *rows, size_t *n_unlisted, const envelope_image *image,
                                     const sono_measure_request *request, const size_t *peaks,
                                     size_t n_peaks, double noise, sono_error *err);

/* Adds "regions", and "contrasts" between each two of them. */
sono_status sono_measure_regions(cJSON *out, const envelope_image *image,
                                 const sono_measure_place *places, size_t n_places,
                                 sono_error *err);

/* Reads X, Z or X, Y, Z. */
sono_status sono_measure_read_point(sono_point *out, const sono_measure_place *place,
                                    const sono_grid *grid, sono_error *err);

/* Reads X1, X2, Z1, Z2 or X1, X2, Y1, Y2, Z1, Z2. */
sono_status sono_measure_read_box(sono_box *out, const sono_measure_place *place,
                                  const sono_grid *grid, sono_error *err);

/* A pixel on the boundary is inside, however it was rounded. */
static inline bool sono_measure_is_between(double value, double low, double high)
{
    const double slack_m = 1e-12;
    return value >= low - slack_m && value <= high + slack_m;
}

static inline bool sono_measure_box_holds(const sono_box *box, sono_point p)
{
    return sono_measure_is_between(p.x, box->low_m.x, box->high_m.x) &&
           sono_measure_is_between(p.y, box->low_m.y, box->high_m.y) &&
           sono_measure_is_between(p.z, box->low_m.z, box->high_m.z);
}

/* The y of a grid that lies in one plane of y, for a place that leaves it out; otherwise NAN. */
double sono_measure_plane_y_m(const sono_grid *grid);

/* Fails with "<cause>; the image spans ...". */
sono_status sono_measure_refuse_place(const sono_grid *grid, const char *cause, sono_error *err);

sono_status sono_measure_check_frame(const sono_measure_request *request, size_t n_frames,
                                     sono_error *err);

#endif
