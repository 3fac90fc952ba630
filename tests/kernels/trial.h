/* A scene as a kernel's problem, with its frames and the reference's answer. */
#ifndef SONO_TESTS_KERNELS_TRIAL_H
#define SONO_TESTS_KERNELS_TRIAL_H

#include "kernels/das/method.h"
#include "tests/kernels/scenes.h"

typedef struct {
    scene scene;
    sono_format input;
    sono_acquisition *rf, *iq;
    sono_demodulation demodulation;
    sono_das_setup setup;
    sono_layers layers;
    double *table; /* [leg][pixel] of times, and then as many weights */
    void *device_table;
    sono_point *points;
    void *frames;
    double *want; /* NULL until a variant takes the problem */
    size_t n_out; /* real numbers in one frame's output */
} trial;

void trial_create(trial *t, const scene *given);
void trial_destroy(trial *t);

/* Puts its tables where the target reads them. */
void trial_place(trial *t, const sono_target *target);

/* Fills t->want. */
void trial_compute_reference(trial *t);

/* Any problem, the finisher's, through a variant's plan, with each group on a stream of its own.
 * Frames and images are on the host. */
void test_run_groups(float *images, const void *frames, size_t n_frames, size_t frame_bytes,
                     const sono_das_variant *v, void *plan, const sono_finisher *finisher);

#endif
