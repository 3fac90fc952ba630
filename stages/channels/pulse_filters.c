/* matched_filter and deconvolve: two ways to take a known pulse out of the traces. */
#include <stdlib.h>

#include "kernels/pixels/pixels.h"
#include "kernels/traces/pulse_filter.h"
#include "stages/channels/traces.h"
#include "stages/list.h"
#include "stages/stored_values.h"

typedef struct {
    sono_trace_stage traces;
    const cJSON *pulse, *impulse_response;
    double time_zero_sample, sample_rate_hz, range_db;
} pulse_filter;

#define SAMPLES_HELP                                                                               \
    ": a list of RF samples, or of [I, Q] pairs for IQ, or {\"path\", \"variable\"} of an array "  \
    "in a file"
#define TIME_ZERO_OPTION                                                                           \
    SONO_OPTION(pulse_filter, time_zero_sample),                                                   \
        .def = NAN, .max = 1e9,                                                                    \
        .help =                                                                                    \
            "which of those samples, from 0, comes at an echo's flight time; default the middle "  \
            "one\n"                                                                                \
            "That is n / 2 rounded down. It may be a fraction. Give 0 if t0_s counts from the "    \
            "start of the code."
#define RATE_OPTION                                                                                \
    SONO_OPTION(pulse_filter, sample_rate_hz),                                                     \
        .def = NAN, .min = 1e3, .max = 1e12,                                                       \
        .help =                                                                                    \
            "the rate of those samples; default the input's, but required with RF samples for "    \
            "IQ"

static const sono_option matched_options[] = {
    {SONO_OPTION(pulse_filter, pulse), .required = true, .json_types = "array object",
     .help = "the echo of a point, such as a chirp or a code" SAMPLES_HELP},
    {TIME_ZERO_OPTION},
    {RATE_OPTION},
    {0},
};

static const sono_option deconvolve_options[] = {
    {SONO_OPTION(pulse_filter, impulse_response), .required = true, .json_types = "array object",
     .help = "the detectors' response" SAMPLES_HELP},
    {TIME_ZERO_OPTION},
    {RATE_OPTION},
    {SONO_OPTION(pulse_filter, range_db), .live = true, .def = 40, .min = 1, .max = 120,
     .help = "frequencies at which the response is further than this below its peak are not "
             "restored, since they hold mostly noise\n"
             "Use less for noisy data."},
    {0},
};

static sono_status parse_samples(sono_pulse *out, const cJSON *list, sono_error *err)
{
    if (!cJSON_IsArray(list) || !list->child)
        return sono_json_mismatch(err, out->key, "a list of samples", list);
    out->n = sono_json_length(list);
    out->is_complex = cJSON_IsArray(list->child);
    if (!(out->values = calloc(2 * out->n, sizeof *out->values)))
        return sono_fail_memory(err);
    double *value = out->values;
    for (const cJSON *item = list->child; item; item = item->next, value += 2)
        SONO_TRY(out->is_complex ? sono_json_numbers(value, 2, item, SONO_MAX_SAMPLE, out->key, err)
                                 : sono_json_number(value, item, -SONO_MAX_SAMPLE, SONO_MAX_SAMPLE,
                                                    out->key, err));
    return SONO_OK;
}

static sono_status read_samples(sono_pulse *out, sono_stage *stage, const cJSON *json,
                                sono_error *err)
{
    if (!cJSON_IsObject(json))
        return parse_samples(out, json, err);
    cJSON *list;
    SONO_TRY(
        sono_read_stored_values(&list, &(sono_value_files){.stage = stage}, json, out->key, err));
    sono_status status = parse_samples(out, list, err);
    cJSON_Delete(list);
    return status;
}

/* Of the samples from `first` up to but not including `end`. */
static double energy_of(const sono_pulse *pulse, size_t first, size_t end)
{
    double energy = 0;
    for (size_t i = 2 * first; i < 2 * end; i++)
        energy += pulse->values[i] * pulse->values[i];
    return energy;
}

/* A pulse that lies wholly to one side of its middle was not centred, and to assume so would move
 * every echo. */
static sono_status settle_time_zero(sono_pulse *pulse, double given, sono_error *err)
{
    const double least_share = 1e-3, least_energy = 1e-60;
    size_t middle = pulse->n / 2;
    double energy = energy_of(pulse, 0, pulse->n);
    if (energy < least_energy)
        return sono_refuse(err, pulse->key, "every sample is 0, or too small for float32");
    if (given > (double)(pulse->n - 1))
        return sono_refuse(err, "time_zero_sample", "need 0 to %zu, a sample of %s, got %g",
                           pulse->n - 1, pulse->key, given);
    pulse->time_zero_sample = isnan(given) ? (double)middle : given;
    bool is_early = energy_of(pulse, middle, pulse->n) < least_share * energy;
    if (isnan(given) && (is_early || energy_of(pulse, 0, middle + 1) < least_share * energy))
        return sono_refuse(err, "time_zero_sample",
                           "missing, and %s lies %s its middle sample, %zu; give the sample that "
                           "comes at an echo's flight time",
                           pulse->key, is_early ? "before" : "after", middle);
    return SONO_OK;
}

static sono_status design(pulse_filter *f, sono_pulse *pulse, sono_stage *stage,
                          const sono_format *in, sono_error *err)
{
    sono_trace_problem *p = &f->traces.problem;
    const sono_acquisition *a = in->acquisition;
    pulse->key = f->pulse ? "pulse" : "impulse_response";
    SONO_TRY(read_samples(pulse, stage, f->pulse ? f->pulse : f->impulse_response, err));
    SONO_TRY(settle_time_zero(pulse, f->time_zero_sample, err));
    bool is_iq = sono_dtype_is_complex(in->dtype);
    if (pulse->is_complex && !is_iq)
        return sono_refuse(err, pulse->key,
                           "is complex, and the input is real RF; give RF samples, or put this "
                           "stage after demodulate");
    if (is_iq && !pulse->is_complex && isnan(f->sample_rate_hz))
        return sono_refuse(err, "sample_rate_hz",
                           "missing (%s is RF, whose rate need not be this IQ's %g Hz)", pulse->key,
                           a->sample_rate_hz);
    pulse->sample_rate_hz = isnan(f->sample_rate_hz) ? a->sample_rate_hz : f->sample_rate_hz;
    SONO_TRY(f->pulse ? sono_matched_filter_create(p, pulse, a, err)
                      : sono_inverse_filter_create(p, pulse, f->range_db, a, err));
    sono_stage_note(stage, "%s has %zu samples at %.4g MHz, with time zero at sample %g; %zu taps",
                    pulse->key, pulse->n, 1e-6 * pulse->sample_rate_hz, pulse->time_zero_sample,
                    p->n_weights);
    return SONO_OK;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    pulse_filter *f = state;
    sono_pulse pulse = {0};
    SONO_TRY(sono_trace_stage_configure(stage, &f->traces, in, out, err));
    sono_status status = design(f, &pulse, stage, in, err);
    free(pulse.values);
    return status;
}

const sono_stage_class sono_stage_matched_filter = {
    .name = "matched_filter",
    .help = "Compresses a chirp or a code in RF or IQ, by correlating each trace with the "
            "pulse\n"
            "An echo that is a times the pulse comes out with a peak of a. A complex pulse must "
            "have been mixed down as the traces were.\n\n"
            "With P the pulse's spectrum, the filter is conj(P) over the pulse's energy. It "
            "gives the same image before and after demodulate. RF traces are extended with "
            "their mean, and IQ with 0.",
    .state_bytes = sizeof(pulse_filter),
    .options = matched_options,
    .takes_groups = true,
    .configure = configure,
    SONO_TRACE_STAGE,
};

const sono_stage_class sono_stage_deconvolve = {
    .name = "deconvolve",
    .help = "Undoes the detectors' impulse response in RF or IQ, with a Wiener filter\n"
            "An echo that is a times the response comes out with a peak of a. A complex "
            "response must have been mixed down as the traces were.\n\n"
            "With P the response's spectrum, the filter is conj(P) / (|P|^2 + floor), where the "
            "floor is range_db under the peak of |P|^2. Otherwise it works as matched_filter "
            "does.",
    .state_bytes = sizeof(pulse_filter),
    .options = deconvolve_options,
    .takes_groups = true,
    .configure = configure,
    SONO_TRACE_STAGE,
};
