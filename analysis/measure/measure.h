/* Figures of image quality: the widths of points, and the contrast between regions.
 * docs/howto/quality.md describes them. */
#ifndef SONO_ANALYSIS_MEASURE_MEASURE_H
#define SONO_ANALYSIS_MEASURE_MEASURE_H

#include "base/json.h"
#include "model/grid.h"

/* A point or a region, as its numbers in metres. They are checked against the image's grid. */
typedef struct {
    char label[256]; /* what an error calls it */
    double numbers[6];
    size_t n_numbers;

    /* A region alone has these. A name that is too long is cut to fit, and is refused. */
    char name[65];
    char shape[8]; /* disk, ring or box */
} sono_measure_place;

/* With no point and no region, the brightest point is measured. */
typedef struct {
    size_t frame;
    double radius_m; /* about each point; 0 gives the default */
    const sono_measure_place *points, *regions;
    size_t n_points, n_regions;
    bool names_flags; /* errors say "--frame", and not "frame" */
} sono_measure_request;

/* What an image's values stand for. */
typedef struct {
    const sono_grid *grid;
    bool is_decibels, is_power;
    bool is_signed;  /* a real value may be negative, and its magnitude is the envelope */
    double range_db; /* at which decibels were clipped; 0 if they were not */
    double level;    /* what 0 dB stands for */
} sono_measure_scale;

/* Each of these sets *out to what `sonopipe measure --json` prints. The caller deletes it. */

/* One packed frame on the host. */
sono_status sono_measure_pixels(cJSON **out, const void *pixels, sono_dtype dtype,
                                const sono_measure_scale *scale,
                                const sono_measure_request *request, sono_error *err);

/* An image, or several along one more axis in front. The description is as for sono_measure. */
sono_status sono_measure_array(cJSON **out, const sono_array *images, const cJSON *description,
                               const sono_measure_request *request, sono_error *err);

/* This one is in the I/O library. */
sono_status sono_measure_saved(cJSON **out, const char *path, const sono_measure_request *request,
                               sono_error *err);

#endif
