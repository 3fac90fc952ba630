/* Figures of image quality: the widths of points, the contrast between regions, and indications.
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

/* With no point and no region, the brightest point is measured, and the indications are listed. */
typedef struct {
    size_t frame;
    double radius_m; /* about each point; 0 gives the default */
    const sono_measure_place *points, *regions;
    size_t n_points, n_regions;
    const char *view; /* the name of one; NULL for all */

    /* Any of these asks for indications, beside regions too. Each may be 0 for its default. */
    bool indications;
    double drop_db, threshold_db;
    const sono_measure_place *within; /* a box */

    bool names_flags; /* errors say "--frame", and not "frame" */
} sono_measure_request;

/* What an image's values stand for. */
typedef struct {
    const sono_grid *grid;
    bool is_decibels, is_power;
    bool is_signed;     /* a real value may be negative, and its magnitude is the envelope */
    bool may_be_rf;     /* Such an image is then refused if it shows a carrier. */
    bool has_frequency; /* And it is refused at once if a centre frequency is stated. */
    double range_db;    /* at which decibels were clipped; 0 if they were not */
    double level;       /* what 0 dB stands for */

    size_t n_views;          /* in front of the grid's axes; 0 if there is no such axis */
    const cJSON *view_names; /* or NULL, for their numbers */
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
