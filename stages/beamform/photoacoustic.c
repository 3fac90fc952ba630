/* In back-projection all detectors count as the same area, and those that are dead or face away
 * from the pixel are left out. Apodization applies before the weights are normalised, and
 * several flashes in a frame are averaged. A pixel behind its nearest detector is 0, since the
 * formula does not hold there. The central difference gives 90% of the true slope at 8 samples a
 * period, and 64% at 4.
 *
 * With no centre frequency, the default grid's step suits a quarter of the sample rate, and a
 * volume has up to about 256^3 voxels. */
#include "stages/beamform/photoacoustic.h"

#include <stdlib.h>

#include "base/own_memory.h"
#include "kernels/das/method_pixel.h"
#include "model/detectors.h"

static sono_status list_traces(sono_pressure_problem *p, const sono_acquisition *a, sono_error *err)
{
    sono_pressure_trace *traces = calloc(a->n_traces, sizeof *traces);
    if (!(p->traces = traces))
        return sono_fail_memory(err);
    for (size_t i = 0; i < a->n_traces; i++) {
        sono_pair pair = a->traces[i];
        if (pair.element == SONO_NO_ELEMENT)
            continue;
        double first_s = a->transmits[pair.transmit].t0_s - a->probe.delay_s[pair.element];
        traces[i] = (sono_pressure_trace){(float)a->probe.gain[pair.element],
                                          (float)(first_s * a->sample_rate_hz)};
    }
    return SONO_OK;
}

sono_status sono_photoacoustic_create(sono_photoacoustic *out, sono_stage *stage,
                                      const sono_format *in, const sono_grid *grid,
                                      bool back_projects, sono_error *err)
{
    const sono_acquisition *a = in->acquisition;
    *out = (sono_photoacoustic){.channels = *in, .back_projects = back_projects};
    if (back_projects && !sono_is_photoacoustic_rf(in))
        return sono_refuse(err, "method", "back_projection needs %s",
                           a->wave == SONO_WAVE_NONE
                               ? "real RF, and the input is IQ; leave out demodulate, or use das"
                               : "photoacoustic data, whose transmits have the type \"none\"");
    if (sono_is_photoacoustic_rf(in))
        out->terms = (sono_pressure_problem){.n_traces = a->n_traces, .n_samples = in->n_samples};
    if (!back_projects)
        return SONO_OK;
    if (!(out->normals = calloc(a->probe.n_elements, sizeof *out->normals)))
        return sono_fail_memory(err);
    size_t n_turned = sono_detectors_face(out->normals, a, grid);
    sono_stage_note(stage, "back-projection, weighted by solid angle");
    if (n_turned)
        sono_stage_note(stage, "%zu of the %zu detectors faced away, and now face the grid",
                        n_turned, a->probe.n_elements);
    out->acquisition = *a;
    out->acquisition.probe.normals = out->normals;
    out->acquisition.probe.has_normals = true;
    out->channels.acquisition = &out->acquisition;
    return list_traces(&out->terms, a, err);
}

void sono_photoacoustic_destroy(sono_photoacoustic *pa)
{
    free(pa->normals);
    free((void *)pa->terms.traces);
    sono_memory_destroy(pa->device_traces, SONO_DEVICE);
    sono_memory_destroy(pa->weight_sums, pa->space);
    *pa = (sono_photoacoustic){0};
}

static bool is_recorded(const sono_das_problem *p, size_t element)
{
    for (size_t t = 0; t < p->n_transmits; t++)
        if (p->trace_of[t * p->n_receivers + element] >= 0)
            return true;
    return false;
}

/* An element's gain calibrates its pressure, so it is in the terms and not among the weights that
 * add to 1. What is left of the leg's gain is the window's. */
void sono_photoacoustic_weigh_legs(const sono_photoacoustic *pa, sono_das_setup *setup)
{
    for (size_t e = 0; pa->back_projects && e < setup->problem.n_receivers; e++) {
        sono_leg *leg = &setup->legs.receive[e];
        bool counts = leg->gain != 0 && is_recorded(&setup->problem, e);
        leg->area = counts ? leg->gain / pa->acquisition.probe.gain[e] : 0;
        leg->gain = counts;
    }
}

static size_t traces_bytes(const sono_photoacoustic *pa)
{
    return pa->terms.n_traces * sizeof *pa->terms.traces;
}

size_t sono_photoacoustic_bytes(const sono_photoacoustic *pa, const sono_das_problem *problem)
{
    return pa->back_projects ? traces_bytes(pa) + sono_grid_size(&problem->grid) * sizeof(float)
                             : 0;
}

/* A table's transmit weights, such as a correction for fluence, stay out of the sums. */
static sono_status sum_weights(float *sums, sono_das_problem problem, const sono_target *target,
                               sono_error *err)
{
    sono_leg *flashes = calloc(problem.n_transmits, sizeof *flashes);
    if (!flashes)
        return sono_fail_memory(err);
    for (size_t t = 0; t < problem.n_transmits; t++)
        flashes[t] = (sono_leg){.kind = SONO_LEG_FLASH, .gain = 1};
    problem.transmit_legs = flashes;
    sono_status status = sono_sum_weights(sums, &problem, target, err);
    free(flashes);
    return status;
}

sono_status sono_photoacoustic_start(sono_photoacoustic *pa, sono_das_setup *setup,
                                     const sono_target *target, sono_error *err)
{
    if (!pa->back_projects)
        return SONO_OK;
    bool is_gpu = sono_target_is_gpu(target);
    pa->space = sono_target_space(target);
    if (is_gpu)
        SONO_TRY(sono_gpu_duplicate(&pa->device_traces, pa->terms.traces, traces_bytes(pa), err));
    SONO_TRY(sono_own_memory_create(&pa->weight_sums, pa->space,
                                    sono_grid_size(&setup->problem.grid) * sizeof(float), err));
    SONO_TRY(sum_weights(pa->weight_sums, setup->problem, target, err));
    for (size_t e = 0; e < setup->problem.n_receivers; e++)
        setup->legs.receive[e].weight_sums = is_gpu ? (sono_mirrored){NULL, pa->weight_sums}
                                                    : (sono_mirrored){pa->weight_sums, NULL};
    return SONO_OK;
}

sono_status sono_photoacoustic_run(const sono_photoacoustic *pa, float *samples,
                                   const sono_work *work, sono_error *err)
{
    sono_pressure_problem p = pa->terms;
    if (!p.n_traces)
        return SONO_OK;
    if (pa->device_traces)
        p.traces = pa->device_traces;
    return sono_pressure_run(samples, &p, sono_work_first(work, &work->in) / p.n_samples,
                             sono_work_size(work) / p.n_samples, work->target, work->stream, err);
}

sono_status sono_photoacoustic_answer(const sono_photoacoustic *pa, sono_answerer *answer,
                                      sono_stage *stage, const void *state, sono_query *query,
                                      sono_error *err)
{
    if (!pa->terms.n_traces)
        return answer(stage, state, query, err);
    const sono_frames asked = query->in;
    sono_format format = *asked.format;
    double *terms = calloc(sono_format_size(&format), sizeof *terms);
    if (!terms)
        return sono_fail_memory(err);
    sono_pressure_ref(terms, asked.data, format.dtype, &pa->terms);
    format.dtype = SONO_F64;
    query->in.format = &format;
    query->in.data = terms;
    sono_status status = answer(stage, state, query, err);
    query->in = asked;
    free(terms);
    return status;
}

double sono_photoacoustic_scale_ref(const sono_photoacoustic *pa, const sono_das_problem *problem,
                                    size_t pixel)
{
    if (!pa->back_projects)
        return 1;
    sono_pixel at = sono_pixel_of(&problem->grid, pixel);
    double sum = 0;
    for (size_t pair = 0; pair < problem->n_transmits * problem->n_receivers; pair++)
        if (problem->trace_of[pair] >= 0)
            sum +=
                fabs(sono_leg_term(&problem->receive_legs[pair % problem->n_receivers], at).weight);
    return sum > 0 && sono_is_within_detectors(problem, at.at_m) ? 1 / sum : 0;
}
