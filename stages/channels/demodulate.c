/* demodulate: RF to IQ. */
#include <stdlib.h>
#include <string.h>

#include "base/free_bytes.h"
#include "kernels/pixels/pixels.h"
#include "kernels/problems.h"
#include "stages/fusion.h"
#include "stages/input.h"
#include "stages/list.h"
#include "stages/reference.h"

typedef struct {
    size_t decimation;
    double bandwidth_hz, center_frequency_hz;

    sono_demodulation problem;
    sono_demodulator *demodulator;
    sono_acquisition *acquisition; /* the IQ's; NULL if the input is IQ already */

    /* Complex input needs no filter, only a mixer: complex64 [mixer][sample], and its copy on a
     * GPU. There is one, or one for each transmit. */
    float *phasors;
    void *device_phasors;
    size_t n_mixers, phasors_bytes;
} demodulate;

static const sono_option options[] = {
    {SONO_OPTION(demodulate, decimation), .min = 1, .max = 65536,
     .help = "RF samples for each IQ sample; by default the IQ rate is at least four times the "
             "centre frequency where the input has it"},
    {SONO_OPTION(demodulate, bandwidth_hz), .min = 1, .max = 1e12,
     .help = "the width of the band that is kept; default the widest that sampling allows"},
    {SONO_OPTION(demodulate, center_frequency_hz), .min = 1e3, .max = 1e11,
     .help = "the frequency of the echoes that are imaged, such as a harmonic; default the "
             "acquisition's\n"
             "The default decimation, the default grid and Doppler velocities follow it. IQ is "
             "mixed again but not filtered, so put a bandpass first."},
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
    SONO_TRY(sono_json_put(json, "center_frequency_hz", cJSON_CreateNumber(rf->center_frequency_hz),
                           err));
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

/* Interpolating away from the echo's own frequency would lower and shift its peak. The output's
 * phase counts from the first sample, so an input's that counts from elsewhere is turned back. */
static sono_status mix_down(demodulate *d, sono_format *out, sono_error *err)
{
    const sono_acquisition *a = out->acquisition;
    double before_hz = a->demodulation_frequency_hz;
    bool turns_back = a->phase_from_flight_time && before_hz > 0;
    if (turns_back && isnan(a->transmits[0].t0_s))
        return sono_refuse(err, "acquisition.t0_s",
                           "missing (the IQ's phase counts from flight time)");
    d->n_mixers = turns_back && sono_acquisition_t0_varies(a) ? a->n_transmits : 1;
    SONO_TRY(sono_host_check_free_bytes(d->n_mixers * out->n_samples, sono_dtype_bytes(SONO_C64),
                                        "input", "phases of the mixer", err));
    d->phasors_bytes = d->n_mixers * out->n_samples * sono_dtype_bytes(SONO_C64);
    d->phasors = malloc(d->phasors_bytes);
    if (!d->phasors)
        return sono_fail_memory(err);
    for (size_t i = 0; i < d->n_mixers * out->n_samples; i++) {
        double turns = turns_back ? before_hz * a->transmits[i / out->n_samples].t0_s : 0;
        turns -=
            (a->center_frequency_hz - before_hz) * (double)(i % out->n_samples) / a->sample_rate_hz;
        d->phasors[2 * i] = (float)cos(2 * SONO_PI * turns);
        d->phasors[2 * i + 1] = (float)sin(2 * SONO_PI * turns);
    }
    return attach_iq(d, out, 1, false, err);
}

static sono_status configure_complex(sono_stage *stage, demodulate *d, const sono_format *in,
                                     sono_format *out, sono_error *err)
{
    const sono_acquisition *a = in->acquisition;
    double before_hz = a->demodulation_frequency_hz, shift_hz = a->center_frequency_hz - before_hz;
    if (d->decimation > 1 || d->bandwidth_hz)
        sono_stage_warn(stage, "%s: has no effect: complex input is not filtered",
                        d->bandwidth_hz ? "bandwidth_hz" : "decimation");
    if (before_hz == 0 && !isnan(a->center_frequency_hz)) {
        sono_stage_note(stage, "mixes analytic RF down by %.4g MHz", 1e-6 * a->center_frequency_hz);
        return mix_down(d, out, err);
    }
    if (d->center_frequency_hz) {
        if (fabs(shift_hz) >= a->sample_rate_hz / 2)
            return sono_refuse(err, "center_frequency_hz",
                               "%g Hz is outside the %g to %g Hz that this IQ carries",
                               d->center_frequency_hz, fmax(before_hz - a->sample_rate_hz / 2, 0),
                               before_hz + a->sample_rate_hz / 2);
        sono_stage_note(stage, "mixes IQ down by a further %.4g MHz", 1e-6 * shift_hz);
        return mix_down(d, out, err);
    }
    if (in->dtype == SONO_C64)
        sono_stage_bypass(stage);
    return SONO_OK;
}

static sono_status configure_real(sono_stage *stage, demodulate *d, const sono_format *in,
                                  sono_format *out, sono_error *err)
{
    SONO_TRY(sono_demodulation_create(&d->problem, in, d->decimation, d->bandwidth_hz, err));
    const sono_iq_filter *filter = &d->problem.filter;
    out->n_samples = sono_demodulation_n_iq(&d->problem);
    sono_stage_note(
        stage, "passes %.3g to %.3g MHz with %zu taps; decimation %zu, so IQ at %.4g MHz",
        1e-6 * filter->low_hz, 1e-6 * filter->high_hz, filter->n_taps, filter->decimation,
        1e-6 * in->acquisition->sample_rate_hz / (double)filter->decimation);
    return attach_iq(d, out, filter->decimation, !isnan(in->acquisition->transmits[0].t0_s), err);
}

/* An error about the centre frequency is then about the stage's own key. */
static void blame_own_key(sono_error *err)
{
    static const char key[] = "acquisition.center_frequency_hz";
    const char *own = err->message + strlen("acquisition.");
    if (strncmp(err->message, key, strlen(key)) == 0)
        memmove(err->message, own, strlen(own) + 1);
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    demodulate *d = state;
    SONO_TRY(sono_stage_need_channels(stage, "put it before beamform", err));
    if (!sono_format_holds(in, SONO_SIGNAL))
        return sono_stage_refuse_input(stage, "an envelope has no carrier left to demodulate", err);
    sono_acquisition acquisition = *in->acquisition;
    sono_format echoes = *in;
    if (d->center_frequency_hz) {
        acquisition.center_frequency_hz = d->center_frequency_hz;
        echoes.acquisition = &acquisition;
        echoes.center = SONO_CENTER_CHOSEN;
    }
    *out = echoes;
    out->dtype = SONO_C64;
    sono_status status = sono_dtype_is_complex(in->dtype)
                             ? configure_complex(stage, d, &echoes, out, err)
                             : configure_real(stage, d, &echoes, out, err);
    sono_stage_declare_held(stage, d->phasors_bytes + d->problem.n_traces * sizeof(double));
    out->acquisition = d->acquisition ? d->acquisition : in->acquisition;
    if (status != SONO_OK && d->center_frequency_hz)
        blame_own_key(err);
    return status;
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

/* Where a trace's mixer starts among the phasors. */
static size_t mixer_of(const demodulate *d, const sono_format *in, size_t trace)
{
    const sono_acquisition *a = in->acquisition;
    return d->n_mixers > 1 ? 2 * in->n_samples * a->traces[trace % a->n_traces].transmit : 0;
}

/* In runs of traces that share a mixer. */
static sono_status mix(const demodulate *d, const sono_work *work, sono_error *err)
{
    const sono_format *in = work->in.format;
    const float *phasors = d->device_phasors ? d->device_phasors : d->phasors;
    size_t n = in->n_samples, first = work->first_transmit * in->n_channels;
    for (size_t end = first + sono_work_size(work) / n, next; first < end; first = next) {
        size_t mixer = mixer_of(d, in, first);
        for (next = d->n_mixers > 1 ? first : end; next < end && mixer_of(d, in, next) == mixer;)
            next++;
        SONO_TRY(sono_mix((float *)work->out.data + 2 * first * n,
                          sono_value_at(&work->in, first * n), in->dtype, phasors + mixer,
                          next - first, n, work->target, work->stream, err));
    }
    return SONO_OK;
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
    if (d->phasors)
        return mix(d, work, err);
    return sono_to_complex(sono_work_data(work, &work->out), sono_work_data(work, &work->in),
                           in->dtype, sono_work_size(work), work->target, work->stream, err);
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
                     d->phasors + mixer_of(d, f, index / f->n_samples) + 2 * (index % f->n_samples),
                     1, 1);
    } else {
        sono_to_complex_ref(out, sono_value_at(in, index), f->dtype, 1);
    }
}

static sono_status reference(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err)
{
    (void)err;
    sono_answer_each(stage, query, exact_value, state);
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
    .help = "RF to IQ, band-pass sampled and analytic RF included; IQ passes through\n"
            "It filters RF with a zero-phase complex Kaiser-windowed sinc, decimates it, and "
            "mixes it down. The phase of the result counts from the flight time. Traces are "
            "extended with their end values. "
            "When it is fused with beamform, a CPU filters int16 in integers, with errors near "
            "-80 dB, unless beamform.precision is float32.\n\n"
            "The pass band is the Nyquist zone of the centre frequency, so band-pass sampled RF "
            "needs no setting. The IQ rate and bandwidth_hz narrow it, between -6 dB edges. "
            "Its central half is flat within 0.1 dB, the mirror image of that half is at least "
            "55 dB down, and DC is removed exactly. A carrier on a multiple of half the sample "
            "rate is refused, as is a band wider than the IQ rate.",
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
