/* The places at which a frame is compared: pixels, or samples of channels, in every transmit. */
#ifndef SONO_ANALYSIS_VERIFY_SAMPLE_POINTS_H
#define SONO_ANALYSIS_VERIFY_SAMPLE_POINTS_H

#include "pipeline/stage.h"

typedef struct {
    size_t n;
    size_t *places;  /* within one transmit, rising */
    double *weights; /* how many places each stands for */
    size_t brightest;
    bool is_finite; /* every value of the frame is */
} sono_sample_points;

/* About n_wanted of them: half spread evenly, and half the brightest. Destroy it after a failure
 * too. */
sono_status sono_sample_points_create(sono_sample_points *out, const sono_frames *frame,
                                      size_t n_wanted, sono_error *err);
void sono_sample_points_destroy(sono_sample_points *spots);

/* A value of a frame; with `linear`, decibels are turned back into the amplitude. */
void sono_frame_value(double out[2], const sono_frames *frame, size_t index, bool linear);

static inline double sono_amplitude(double decibels, double level)
{
    return level * pow(10, decibels / 20);
}

/* An overlay's planes as shares of their ranges, with a number for NaN; other values as they are,
 * but 0 for one that may be missing and is. sono_frame_value gives these. */
double sono_comparable(double value, const sono_format *f, size_t plane);

#endif
