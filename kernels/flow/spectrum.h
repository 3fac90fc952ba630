/* The Doppler spectrum of a gate: the periodogram of each of its pixels' frames under a Hann
 * window, averaged over those pixels. Bin k lies at (k - n_bins / 2) / n_bins cycles a frame, and
 * the bins add up to the gate's mean power. */
#ifndef SONO_KERNELS_FLOW_SPECTRUM_H
#define SONO_KERNELS_FLOW_SPECTRUM_H

#include "kernels/flow/flow.h"

SONO_BEGIN_C

typedef struct {
    size_t n_frames, n_pixels;
    size_t n_bins;        /* an FFT's length, and at least n_frames */
    const uint32_t *gate; /* its pixels, on the host */
    size_t n_gated;
} sono_spectrum;

typedef struct sono_spectrum_plan sono_spectrum_plan;

size_t sono_spectrum_bytes(const sono_spectrum *s, const sono_target *target);

/* The gate and the target outlive the plan. Destroy it after a failure too. */
sono_status sono_spectrum_create(sono_spectrum_plan **out, const sono_spectrum *s,
                                 const sono_target *target, sono_error *err);
void sono_spectrum_destroy(sono_spectrum_plan **plan);

/* One ensemble. Calls share scratch memory, so they must not overlap. */
sono_status sono_spectrum_run(const sono_spectrum_plan *plan, float *out, const float *in,
                              sono_stream stream, sono_error *err);

/* The float64 reference for one bin, on the host. */
double sono_spectrum_ref(const sono_spectrum *s, const sono_ensemble_view *x, size_t bin);

SONO_END_C

#endif
