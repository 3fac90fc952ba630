#include "kernels/problems.h"

#include <stdlib.h>

/* The carrier's phase at time t_s, kept small so that float32 can hold it. */
static double carrier_phase_rad(double frequency_hz, double t_s)
{
    return 2 * SONO_PI * remainder(frequency_hz * t_s, 1);
}

sono_status sono_demodulation_create(sono_demodulation *out, const sono_format *rf,
                                     size_t decimation, double bandwidth_hz, sono_error *err)
{
    const sono_acquisition *a = rf->acquisition;
    double *phase_rad = calloc(a->n_traces, sizeof *phase_rad);
    *out = (sono_demodulation){.dtype = rf->dtype,
                               .n_traces = a->n_traces,
                               .n_samples = rf->n_samples,
                               .phase_rad = phase_rad};
    if (!phase_rad)
        return sono_fail_memory(err);
    SONO_TRY(sono_acquisition_need_frequency(a, err));
    for (size_t i = 0; i < a->n_traces && !isnan(a->transmits[0].t0_s); i++)
        phase_rad[i] =
            carrier_phase_rad(a->center_frequency_hz, a->transmits[a->traces[i].transmit].t0_s);
    return sono_iq_filter_create(&out->filter, a->sample_rate_hz, a->center_frequency_hz,
                                 decimation, bandwidth_hz, err);
}

void sono_demodulation_destroy(sono_demodulation *d)
{
    sono_iq_filter_destroy(&d->filter);
    free((void *)d->phase_rad);
    d->phase_rad = NULL;
}

sono_status sono_das_problem_create(sono_das_problem *out, const sono_format *channels,
                                    const sono_grid *grid, const sono_aperture *aperture,
                                    sono_error *err)
{
    const sono_acquisition *a = channels->acquisition;
    *out = (sono_das_problem){0};
    SONO_TRY(sono_acquisition_need_geometry(a, err));

    size_t n_transmits = a->n_transmits, n_receivers = a->probe.n_elements;
    sono_leg *transmit_legs = calloc(n_transmits, sizeof *transmit_legs);
    sono_leg *receive_legs = calloc(n_receivers, sizeof *receive_legs);
    double *phase_rad = calloc(n_transmits, sizeof *phase_rad);
    int32_t *trace_of = calloc(n_transmits * n_receivers, sizeof *trace_of);
    double carrier_hz = sono_dtype_is_complex(channels->dtype) ? a->demodulation_frequency_hz : 0;
    *out = (sono_das_problem){.grid = *grid,
                              .n_transmits = n_transmits,
                              .n_receivers = n_receivers,
                              .transmit_legs = transmit_legs,
                              .receive_legs = receive_legs,
                              .phase_rad = phase_rad,
                              .n_traces = a->n_traces,
                              .n_samples = channels->n_samples,
                              .trace_of = trace_of,
                              .sample_rate_hz = a->sample_rate_hz,
                              .radians_per_sample = 2 * SONO_PI * carrier_hz / a->sample_rate_hz,
                              .reciprocal = sono_aperture_is_reciprocal(a, aperture),
                              .max_frames = 1,
                              .group_transmits = n_transmits};
    if (!transmit_legs || !receive_legs || !phase_rad || !trace_of)
        return sono_fail_memory(err);
    sono_aperture_legs(transmit_legs, receive_legs, a, aperture);
    for (size_t t = 0; t < n_transmits && a->phase_from_flight_time; t++)
        phase_rad[t] = carrier_phase_rad(carrier_hz, a->transmits[t].t0_s);
    return sono_acquisition_map_traces(trace_of, a, err);
}

void sono_das_problem_destroy(sono_das_problem *problem)
{
    free((void *)problem->transmit_legs);
    free((void *)problem->receive_legs);
    free((void *)problem->phase_rad);
    free((void *)problem->trace_of);
    *problem = (sono_das_problem){0};
}
