/* demodulate: RF to IQ. */
#include "kernels/pixels.h"
#include "kernels/problems.h"
#include "stages/fusion.h"
#include "stages/list.h"

typedef struct {
    size_t decimation;
    double bandwidth_hz;

    sono_demodulation problem;
    sono_acquisition *acquisition; /* the IQ's; NULL if the input is IQ already */
    sono_demodulator *demodulator;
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
    return d->acquisition ? &d->problem : NULL;
}

static sono_status describe_iq(cJSON *json, const sono_acquisition *rf, size_t decimation,
                               sono_error *err)
{
    const char *phase_zero = isnan(rf->transmits[0].t0_s) ? "first_sample" : "flight_time";
    SONO_TRY(sono_json_put(json, "sample_rate_hz",
                           cJSON_CreateNumber(rf->sample_rate_hz / (double)decimation), err));
    SONO_TRY(sono_json_put(json, "demodulation_frequency_hz",
                           cJSON_CreateNumber(rf->center_frequency_hz), err));
    return sono_json_put(json, "iq_phase_zero", cJSON_CreateString(phase_zero), err);
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    demodulate *d = state;
    SONO_TRY(sono_stage_need_kind(stage, SONO_CHANNELS, "put it before beamform", err));
    if (in->quantity != SONO_SIGNAL)
        return sono_stage_refuse_input(stage, "an envelope has no carrier left to demodulate", err);
    out->dtype = SONO_C64;
    if (sono_dtype_is_complex(in->dtype)) {
        if (d->decimation > 1 || d->bandwidth_hz)
            sono_stage_warn(stage, "%s: has no effect: the input is IQ already, and passes through",
                            d->bandwidth_hz ? "bandwidth_hz" : "decimation");
        if (in->dtype == SONO_C64)
            sono_stage_bypass(stage);
        return SONO_OK;
    }
    SONO_TRY(sono_demodulation_create(&d->problem, in, d->decimation, d->bandwidth_hz, err));
    const sono_iq_filter *filter = &d->problem.filter;
    cJSON *json = cJSON_Duplicate(in->acquisition->json, true);
    sono_status status =
        json ? describe_iq(json, in->acquisition, filter->decimation, err) : sono_fail_memory(err);
    if (status == SONO_OK)
        status = sono_acquisition_create(&d->acquisition, json, in->n_transmits, in->n_channels,
                                         true, err);
    cJSON_Delete(json);
    out->acquisition = d->acquisition;
    out->n_samples = sono_demodulation_n_iq(&d->problem);
    sono_stage_note(
        stage, "passes %.3g to %.3g MHz with %zu taps; decimation %zu, so IQ at %.4g MHz",
        1e-6 * filter->low_hz, 1e-6 * filter->high_hz, filter->n_taps, filter->decimation,
        1e-6 * in->acquisition->sample_rate_hz / (double)filter->decimation);
    return status;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    demodulate *d = state;
    if (!d->acquisition)
        return SONO_OK;
    return sono_demodulator_create(&d->demodulator, &d->problem, sono_stage_plan(stage)->target,
                                   err);
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    const demodulate *d = state;
    const sono_format *in = work->in.format;
    (void)stage;
    if (!d->demodulator)
        return sono_to_complex(sono_work_data(work, &work->out), sono_work_data(work, &work->in),
                               in->dtype, sono_work_size(work), work->target, work->stream, err);
    return sono_demodulator_run(d->demodulator, work->out.data, work->in.data, work->in.n_frames,
                                work->first_transmit * in->n_channels,
                                work->n_transmits * in->n_channels, work->stream, err);
}

static void release(void *state)
{
    demodulate *d = state;
    sono_demodulator_destroy(&d->demodulator);
    sono_demodulation_destroy(&d->problem);
    sono_acquisition_destroy(&d->acquisition);
}

const sono_stage_class sono_stage_demodulate = {
    .name = "demodulate",
    .help = "RF to IQ, band-pass sampled RF included; IQ passes through",
    .state_bytes = sizeof(demodulate),
    .options = options,
    .placement = SONO_ON_TARGET,
    .takes_groups = true,
    .configure = configure,
    .start = start,
    .process = process,
    .release = release,
};
