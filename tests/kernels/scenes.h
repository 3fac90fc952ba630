/* The problems on which every delay-and-sum variant is tried. */
#ifndef SONO_TESTS_KERNELS_SCENES_H
#define SONO_TESTS_KERNELS_SCENES_H

#include "kernels/problems.h"

typedef enum {
    NOISE,
    CONSTANT,        /* with no carrier, every term adds in phase */
    WEAK_AFTER_LOUD, /* the first samples, which no pixel reads, are 60 dB above the rest */
    SILENCE,
    SPIKE, /* in every third frame, one sample is 120 dB above the rest */
    STILL  /* frames differ only by noise that is 60 dB down; it asks for exact samples */
} content;

/* A field left 0 takes the value in trial.c's with_defaults. */
typedef struct {
    const char *name;
    size_t elements, rows, angles; /* no angles: each element fires alone */
    size_t nx, ny, nz, samples, frames, max_frames, group;
    double step_mm, z0_mm, t0_us, sample_rate_mhz, carrier_mhz, scale, frame_gain;
    double source_z_mm; /* `angles` counts sources at this depth, not plane waves */
    bool ragged_delays; /* or transmits that fit no wave */
    bool has_strips;    /* the elements run along y, and are shorter than the grid is wide */
    sono_grid_kind pixels;
    const char *layers;
    double scrambled_us; /* times and weights come from tables, which are this much noise */
    double stray_us;     /* the sixth transmit alone is recorded this much later */
    sono_aperture aperture;
    sono_method method; /* with SONO_METHOD_REAL_DMAS, samples are real and have no carrier */
    sono_interpolation interpolation;
    content content;
    size_t decimation; /* frames are RF of `dtype` */
    sono_dtype dtype;
    double offset; /* an ADC's, which is added to every sample */
    bool no_carrier, no_fold, per_transmit, deterministic, half_matrix, gaps, t0_varies;
    bool small_card; /* the GPU claims two multiprocessors, so a small image is work enough */
} scene;

extern const scene scenes[];
extern const size_t n_scenes;

#endif
