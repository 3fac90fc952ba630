/* A workload as the kernels' problem, and its float64 answer at pixels spread over the image. */
#ifndef SONO_TOOLS_BENCH_SPOT_CHECK_H
#define SONO_TOOLS_BENCH_SPOT_CHECK_H

#include "kernels/problems.h"
#include "model/arrangement.h"
#include "tools/bench/workloads.h"

enum { N_SAMPLE_POINTS = 128 };

typedef struct spot_check {
    sono_acquisition *rf_acquisition, *iq_acquisition;
    sono_format input, iq; /* the same unless the input is RF */
    sono_demodulation demodulation;
    sono_grid grid;
    sono_arrangement arranged; /* of a list of points, as beamform would */
    sono_layers layers;
    sono_das_setup setup;
} spot_check;

typedef struct {
    double values[N_SAMPLE_POINTS][2];
} sampled_image;

/* Destroy it after a failure too. */
sono_status spot_check_create(spot_check *out, const workload *w, bool rf, sono_error *err);
void spot_check_destroy(spot_check *check);

size_t spot_check_pixel(const spot_check *check, size_t point);

/* Computes the reference at the sample points, from one frame of input. */
sono_status spot_check_reference(sampled_image *out, const spot_check *check, const void *frame,
                                 sono_threads *threads, sono_error *err);

/* Fails, naming `what`, if the error exceeds what the workload's precision allows. */
sono_status spot_check_compare(double *error_db, const spot_check *check, const sampled_image *got,
                               const sampled_image *want, const char *what, sono_error *err);

/* The number of sums in a frame, and the fraction of them that have a weight and lie inside the
 * record. */
double spot_check_sums(const spot_check *check);
double spot_check_needed_share(const spot_check *check);

#endif
