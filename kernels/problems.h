/* Converts the format of channel data to the plain problems that kernels solve. */
#ifndef SONO_KERNELS_PROBLEMS_H
#define SONO_KERNELS_PROBLEMS_H

#include "kernels/das/das.h"
#include "model/aperture.h"
#include "model/format.h"
#include "model/refraction/refraction.h"

/* The IQ comes out with its phase counted from flight time zero, or from the first sample if the
 * acquisition has no t0_s. decimation and bandwidth_hz are as for sono_iq_filter_create. Destroy
 * it after a failure too. */
sono_status sono_demodulation_create(sono_demodulation *out, const sono_format *rf,
                                     size_t decimation, double bandwidth_hz, sono_error *err);
void sono_demodulation_destroy(sono_demodulation *d);

/* A problem, and the memory that it points to. */
typedef struct {
    sono_das_problem problem;
    sono_legs legs;
    void *device_firings, *device_points;
    sono_refraction *refraction; /* NULL if all legs are straight */
    void *host_rays, *device_rays;
    bool is_split; /* no rays are kept, since sono_das_parts solves them */
} sono_das_setup;

/* The problem starts with linear interpolation and automatic precision, for one whole frame at a
 * time with its transmits summed. The caller may change these. Real samples are taken as complex
 * ones with no carrier. A grid's points must outlive it. Destroy it after a failure too. */
sono_status sono_das_setup_create(sono_das_setup *out, const sono_format *channels,
                                  const sono_grid *grid, const sono_aperture *aperture,
                                  sono_error *err);
void sono_das_setup_destroy(sono_das_setup *setup);

/* Sends the legs through layers, which outlive the setup. */
sono_status sono_das_setup_refract(sono_das_setup *setup, const sono_layers *layers,
                                   const sono_acquisition *a, sono_error *err);

/* Call it before a variant's create. It copies the lists that the grid and legs point to onto a
 * GPU, and solves the rays through any layers on the target. */
sono_status sono_das_setup_place(sono_das_setup *setup, const sono_target *target, sono_error *err);

#endif
