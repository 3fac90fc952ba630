#include "kernels/problems.h"

#include <stdlib.h>

#include "base/free_bytes.h"
#include "kernels/das/rays.h"

/* The carrier's phase at time t_s, kept small so that float32 can hold it. */
static double carrier_phase_rad(double frequency_hz, double t_s)
{
    return 2 * SONO_PI * remainder(frequency_hz * t_s, 1);
}

/* Values that each lie in their range, and together can only be in the wrong unit. */
static sono_status check_units(const sono_format *channels, sono_error *err)
{
    const double most_periods_a_sample = 100, fine_samples_a_period = 1000,
                 least_periods_a_trace = 4, most_periods_before = 1e5;
    const sono_acquisition *a = channels->acquisition;
    double frequency_hz = a->center_frequency_hz;
    double periods_a_sample = frequency_hz / a->sample_rate_hz;
    if (periods_a_sample > most_periods_a_sample)
        return sono_refuse(err, "acquisition.sample_rate_hz",
                           "%g Hz is too slow for a centre frequency of %g Hz; check their units",
                           a->sample_rate_hz, frequency_hz);
    if (periods_a_sample * fine_samples_a_period < 1 &&
        periods_a_sample * (double)channels->n_samples < least_periods_a_trace)
        return sono_refuse(err, "acquisition.center_frequency_hz",
                           "a whole trace spans %.2g periods of %g Hz; check its unit",
                           periods_a_sample * (double)channels->n_samples, frequency_hz);
    for (const sono_transmit *t = a->transmits; t < a->transmits + a->n_transmits; t++)
        if (fabs(t->t0_s) * frequency_hz > most_periods_before)
            return sono_refuse(err, "acquisition.t0_s",
                               "%g s is %.2g periods, further than an echo goes; check its unit",
                               t->t0_s, fabs(t->t0_s) * frequency_hz);
    return SONO_OK;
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
    SONO_TRY(check_units(rf, err));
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

/* A dead element neither hears nor, on its own, sends. */
static sono_status leave_out_dead(int32_t *trace_of, const sono_acquisition *a, sono_error *err)
{
    bool any_left = false;
    for (size_t t = 0; t < a->n_transmits; t++)
        for (size_t e = 0; e < a->probe.n_elements; e++, trace_of++) {
            if (sono_acquisition_is_dead(a, t, e))
                *trace_of = -1;
            any_left |= *trace_of >= 0;
        }
    return any_left ? SONO_OK
                    : sono_refuse(err, "acquisition",
                                  "no trace is left: every channel is unused or its element dead");
}

/* Elements that fire with opposite signs cancel each other, and make no wave that has a front. */
static sono_status check_signs(const sono_acquisition *a, sono_error *err)
{
    size_t t = sono_acquisition_find_mixed_signs(a);
    if (t == a->n_transmits)
        return SONO_OK;
    return sono_refuse(err, "acquisition.transmits.apodization",
                       "the elements of transmit %zu fire with both signs, so it is a code and not "
                       "a wave; add the stage decode before beamform, or select the transmits that "
                       "have one sign",
                       t);
}

sono_status sono_das_setup_create(sono_das_setup *out, const sono_format *channels,
                                  const sono_grid *grid, const sono_aperture *aperture,
                                  sono_error *err)
{
    const sono_acquisition *a = channels->acquisition;
    *out = (sono_das_setup){0};
    SONO_TRY(sono_acquisition_need_geometry(a, err));
    SONO_TRY(check_units(channels, err));
    SONO_TRY(check_signs(a, err));
    SONO_TRY(sono_legs_create(&out->legs, a, aperture, err));

    size_t n_transmits = a->n_transmits, n_receivers = a->probe.n_elements;
    SONO_TRY(sono_host_check_free_bytes(n_transmits * n_receivers, sizeof(int32_t), "acquisition",
                                        "pairs of a transmit and an element", err));
    double *phase_rad = calloc(n_transmits, sizeof *phase_rad);
    int32_t *trace_of = calloc(n_transmits * n_receivers, sizeof *trace_of);
    double carrier_hz = sono_dtype_is_complex(channels->dtype) ? a->demodulation_frequency_hz : 0;
    out->problem =
        (sono_das_problem){.grid = *grid,
                           .n_transmits = n_transmits,
                           .n_receivers = n_receivers,
                           .transmit_legs = out->legs.transmit,
                           .receive_legs = out->legs.receive,
                           .phase_rad = phase_rad,
                           .n_traces = a->n_traces,
                           .n_samples = channels->n_samples,
                           .trace_of = trace_of,
                           .sample_rate_hz = a->sample_rate_hz,
                           .radians_per_sample = 2 * SONO_PI * carrier_hz / a->sample_rate_hz,
                           .reciprocal = sono_aperture_is_reciprocal(a, aperture),
                           .max_frames = 1,
                           .group_transmits = n_transmits};
    if (!phase_rad || !trace_of)
        return sono_fail_memory(err);
    for (size_t t = 0; t < n_transmits && a->phase_from_flight_time; t++)
        phase_rad[t] = carrier_phase_rad(carrier_hz, a->transmits[t].t0_s);
    /* Half a turn undoes an inverted pulse, and costs a kernel nothing. */
    for (size_t t = 0; t < n_transmits; t++)
        phase_rad[t] += a->transmits[t].polarity == SONO_POLARITY_NEGATIVE ? SONO_PI : 0;
    out->problem.reciprocal &= sono_acquisition_has_one_polarity(a);
    SONO_TRY(sono_acquisition_map_traces(trace_of, a, err));
    return leave_out_dead(trace_of, a, err);
}

sono_status sono_das_setup_refract(sono_das_setup *setup, const sono_layers *layers,
                                   const sono_acquisition *a, sono_error *err)
{
    sono_box box = sono_grid_box(&setup->problem.grid);
    return sono_refraction_create(&setup->refraction, &setup->legs, layers, a, box.low_m.y,
                                  box.high_m.y, err);
}

void sono_das_setup_destroy(sono_das_setup *setup)
{
    sono_refraction_destroy(&setup->refraction);
    sono_memory_destroy(setup->host_rays, SONO_HOST);
    sono_memory_destroy(setup->device_rays, SONO_DEVICE);
    sono_legs_destroy(&setup->legs);
    sono_memory_destroy(setup->device_firings, SONO_DEVICE);
    sono_memory_destroy(setup->device_points, SONO_DEVICE);
    free((void *)setup->problem.phase_rad);
    free((void *)setup->problem.trace_of);
    *setup = (sono_das_setup){0};
}

static sono_status solve_on_host(sono_das_setup *setup, sono_threads *threads, sono_error *err)
{
    sono_refraction *r = setup->refraction;
    const size_t n_pixels = sono_grid_size(&setup->problem.grid);
    if (!r || setup->host_rays || setup->is_split)
        return SONO_OK;
    SONO_TRY(sono_memory_create(&setup->host_rays, SONO_HOST,
                                sono_refraction_table_bytes(r, n_pixels), err));
    sono_refraction_use_tables(r, setup->host_rays, n_pixels);
    sono_refraction_tabulate(r, &setup->problem.grid, threads);
    sono_refraction_lend(r, false, setup->legs.transmit, setup->problem.n_transmits);
    sono_refraction_lend(r, false, setup->legs.receive, setup->problem.n_receivers);
    return SONO_OK;
}

static sono_status solve_on_device(sono_das_setup *setup, sono_error *err)
{
    if (!setup->refraction || setup->device_rays || setup->is_split)
        return SONO_OK;
    sono_refraction r = *setup->refraction;
    const size_t n_pixels = sono_grid_size(&setup->problem.grid);
    SONO_TRY(sono_gpu_create_pooled(&setup->device_rays, sono_refraction_table_bytes(&r, n_pixels),
                                    err));
    sono_refraction_use_tables(&r, setup->device_rays, n_pixels);
    sono_refraction_lend(&r, true, setup->legs.transmit, setup->problem.n_transmits);
    sono_refraction_lend(&r, true, setup->legs.receive, setup->problem.n_receivers);
#if SONO_HAVE_CUDA
    SONO_TRY(sono_rays_solve_cuda(&r, &setup->problem.grid, err));
#endif
    return SONO_OK;
}

sono_status sono_das_setup_place(sono_das_setup *setup, const sono_target *target, sono_error *err)
{
    sono_grid *grid = &setup->problem.grid;
    sono_legs *legs = &setup->legs;
    if (!sono_target_is_gpu(target))
        return solve_on_host(setup, target->threads, err);
    if (grid->points_m.host && !setup->device_points)
        SONO_TRY(sono_gpu_duplicate(&setup->device_points, grid->points_m.host,
                                    sono_grid_size(grid) * sizeof(sono_point), err));
    grid->points_m.device = setup->device_points;
    if (legs->n_firings && !setup->device_firings)
        SONO_TRY(sono_gpu_duplicate(&setup->device_firings, legs->firings,
                                    legs->n_firings * sizeof(sono_firing), err));
    for (sono_leg *leg = legs->transmit; leg < legs->transmit + setup->problem.n_transmits; leg++)
        if (leg->n_firings)
            leg->firings.device = (sono_firing *)setup->device_firings +
                                  ((const sono_firing *)leg->firings.host - legs->firings);
    return solve_on_device(setup, err);
}
