/* demodulate: RF to IQ. */
#include <stdlib.h>

#include "kernels/pixels.h"
#include "kernels/problems.h"
#include "stages/fusion.h"
#include "stages/list.h"
#include "stages/reference.h"

typedef struct {
    size_t decimation;
    double bandwidth_hz;

    sono_demodulation problem;
    sono_demodulator *demodulator;
    sono_acquisition *acquisition; /* the IQ's; NULL if the input is IQ already */

    /* Analytic RF needs no filter, only this mixer: complex64 [sample], and its copy on a GPU. */
    float *phasors;
    void *device_phasors;
    size_t phasors_bytes;
} demodulate;

static const sono_option options[] = {
    {SONO_OPTION(demodulate, decimation), .min = 1, .max = 65536,
     .help = "RF samples for each IQ sample; by default the IQ rate is at least four times the "
             "centre frequency where the input has it"},
    {SONO_OPTION(demodulate, bandwidth_hz), .min = 1, .max = 1e12,
     .help = "the width of the band that is kept; default the widest that sampling allows"},
    {0},
};

const sono_demodulation *sono_demodulate_problem(const void *state)
{
    const demodulate *d = state;
    return d->problem.n_traces ? &d->problem : NULL;
}

static sono_status describe_iq(cJSON *json, const sono_acquisition *rf, size_t decimation,
                               bool from_flight_time, sono_error *err)
{
    SONO_TRY(sono_json_put(json, "sample_rate_hz",
                           cJSON_CreateNumber(rf->sample_rate_hz / (double)decimation), err));
    SONO_TRY(sono_json_put(json, "demodulation_frequency_hz",
                           cJSON_CreateNumber(rf->center_frequency_hz), err));
    return sono_json_put(json, "iq_phase_zero",
                         cJSON_CreateString(from_flight_time ? "flight_time" : "first_sample"),
                         err);
}

/* Gives `out`, which still has the RF's acquisition, the IQ's. */
static sono_status attach_iq(demodulate *d, sono_format *out, size_t decimation,
                             bool from_flight_time, sono_error *err)
{
    cJSON *json = cJSON_Duplicate(out->acquisition->json, true);
    sono_status status =
        json ? describe_iq(json, out->acquisition, decimation, from_flight_time, err)
             : sono_fail_memory(err);
    if (status == SONO_OK)
        status = sono_acquisition_create(&d->acquisition, json, out->n_transmits, out->n_channels,
                                         true, err);
    cJSON_Delete(json);
    out->acquisition = d->acquisition;
    return status;
}

/* Interpolating at the carrier would lower and shift an echo's peak. */
static sono_status mix_down(demodulate *d, sono_format *out, sono_error *err)
{
    const sono_acquisition *a = out->acquisition;
    d->phasors_bytes = out->n_samples * sono_dtype_bytes(SONO_C64);
    d->phasors = malloc(d->phasors_bytes);
    if (!d->phasors)
        return sono_fail_memory(err);
    for (size_t n = 0; n < out->n_samples; n++) {
        double phase_rad = -2 * SONO_PI * a->center_frequency_hz * (double)n / a->sample_rate_hz;
        d->phasors[2 * n] = (float)cos(phase_rad);
        d->phasors[2 * n + 1] = (float)sin(phase_rad);
    }
    return attach_iq(d, out, 1, false, err);
}

static sono_status configure_complex(sono_stage *stage, demodulate *d, const sono_format *in,
                                     sono_format *out, sono_error *err)
{
    const sono_acquisition *a = in->acquisition;
    if (d->decimation > 1 || d->bandwidth_hz)
        sono_stage_warn(stage, "%s: has no effect: complex input is not filtered",
                        d->bandwidth_hz ? "bandwidth_hz" : "decimation");
    if (a->demodulation_frequency_hz == 0 && !isnan(a->center_frequency_hz)) {
        sono_stage_note(stage, "mixes analytic RF down by %.4g MHz", 1e-6 * a->center_frequency_hz);
        return mix_down(d, out, err);
    }
    if (in->dtype == SONO_C64)
        sono_stage_bypass(stage);
    return SONO_OK;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    demodulate *d = state;
    SONO_TRY(sono_stage_need_kind(stage, SONO_CHANNELS, "put it before beamform", err));
    if (in->quantity != SONO_SIGNAL)
        return sono_stage_refuse_input(stage, "an envelope has no carrier left to demodulate", err);
    out->dtype = SONO_C64;
    if (sono_dtype_is_complex(in->dtype))
        return configure_complex(stage, d, in, out, err);
    SONO_TRY(sono_demodulation_create(&d->problem, in, d->decimation, d->bandwidth_hz, err));
    const sono_iq_filter *filter = &d->problem.filter;
    out->n_samples = sono_demodulation_n_iq(&d->problem);
    sono_stage_note(
        stage, "passes %.3g to %.3g MHz with %zu taps; decimation %zu, so IQ at %.4g MHz",
        1e-6 * filter->low_hz, 1e-6 * filter->high_hz, filter->n_taps, filter->decimation,
        1e-6 * in->acquisition->sample_rate_hz / (double)filter->decimation);
    return attach_iq(d, out, filter->decimation, !isnan(in->acquisition->transmits[0].t0_s), err);
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    demodulate *d = state;
    const sono_target *target = sono_stage_plan(stage)->target;
    if (d->phasors && sono_target_is_gpu(target))
        return sono_gpu_duplicate(&d->device_phasors, d->phasors, d->phasors_bytes, err);
    return sono_demodulate_problem(d)
               ? sono_demodulator_create(&d->demodulator, &d->problem, target, err)
               : SONO_OK;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    const demodulate *d = state;
    const sono_format *in = work->in.format;
    (void)stage;
    if (d->demodulator)
        return sono_demodulator_run(d->demodulator, work->out.data, work->in.data,
                                    work->in.n_frames, work->first_transmit * in->n_channels,
                                    work->n_transmits * in->n_channels, work->stream, err);
    void *to = sono_work_data(work, &work->out), *from = sono_work_data(work, &work->in);
    if (!d->phasors)
        return sono_to_complex(to, from, in->dtype, sono_work_size(work), work->target,
                               work->stream, err);
    return sono_mix(to, from, in->dtype, d->device_phasors ? d->device_phasors : d->phasors,
                    sono_work_size(work) / in->n_samples, in->n_samples, work->target, work->stream,
                    err);
}

static void exact_value(double out[2], const void *state, const sono_frames *in, size_t index)
{
    const demodulate *d = state;
    const sono_format *f = in->format;
    if (d->problem.n_traces) {
        sono_demodulation problem = d->problem;
        problem.dtype = f->dtype;
        sono_demodulate_value_ref(out, in->data, &problem, index);
    } else if (d->phasors) {
        sono_mix_ref(out, sono_value_at(in, index), f->dtype,
                     d->phasors + 2 * (index % f->n_samples), 1, 1);
    } else {
        sono_to_complex_ref(out, sono_value_at(in, index), f->dtype, 1);
    }
}

static sono_status reference(sono_stage *stage, const void *state, sono_question *question,
                             sono_error *err)
{
    (void)err;
    sono_answer_each(stage, question, exact_value, state);
    return SONO_OK;
}

static void release(void *state)
{
    demodulate *d = state;
    sono_demodulator_destroy(&d->demodulator);
    sono_demodulation_destroy(&d->problem);
    sono_memory_destroy(d->device_phasors, SONO_DEVICE);
    free(d->phasors);
    sono_acquisition_destroy(&d->acquisition);
}

const sono_stage_class sono_stage_demodulate = {
    .name = "demodulate",
    .help = "RF to IQ, band-pass sampled and analytic RF included; IQ passes through",
    .state_bytes = sizeof(demodulate),
    .options = options,
    .placement = SONO_ON_TARGET,
    .takes_groups = true,
    .configure = configure,
    .start = start,
    .process = process,
    .reference = reference,
    .release = release,
};
