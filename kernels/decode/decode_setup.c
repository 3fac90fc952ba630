#include "kernels/decode/decode_setup.h"

#include <stdlib.h>

#include "kernels/fft/fft.h"
#include "model/transmits/firing.h"

/* With delays, some frequencies always have a code that is nearly singular. The default amplifies
 * nothing more than 1 / (2 x regularization) times, and the least keeps that within float32. */
static const double default_regularization = 0.05, least_regularization = 1e-4;

/* What the groups share. */
typedef struct {
    sono_decode_setup *setup;
    const sono_format *in;
    const sono_acquisition *a;
    double *firings_s; /* [transmit][element of the probe] */
    int32_t *trace_of; /* the same */
    bool keeps_channels, has_delays;
    size_t fft_length;
} draft;

static double firing_s(const draft *d, size_t transmit, size_t element)
{
    return d->firings_s[transmit * d->a->probe.n_elements + element];
}

/* The mixer's frequency if the samples' phase counts from flight time, and otherwise 0. */
static double flight_mixer_hz(const draft *d)
{
    return sono_dtype_is_complex(d->in->dtype) && d->a->phase_from_flight_time
               ? d->a->demodulation_frequency_hz
               : 0;
}

/* Where every element always fires at the same moment of a record, its echoes need no shift, and
 * that moment gives its t0_s. Otherwise all get one t0_s, the input's if that lies in the records.
 */
static sono_status find_elements(draft *d, sono_error *err)
{
    const sono_acquisition *a = d->a;
    sono_decode_setup *s = d->setup;
    const double same_s = 1e-5 / fmax(a->sample_rate_hz, a->center_frequency_hz);
    double first_s = INFINITY, last_s = -INFINITY, t0_s = INFINITY;
    s->elements = calloc(a->probe.n_elements, sizeof *s->elements);
    s->t0_s = calloc(a->probe.n_elements, sizeof *s->t0_s);
    if (!s->elements || !s->t0_s)
        return sono_fail_memory(err);
    for (size_t e = 0; e < a->probe.n_elements; e++) {
        double low_s = INFINITY, high_s = -INFINITY;
        for (size_t t = 0; t < a->n_transmits; t++) {
            low_s = fmin(low_s, firing_s(d, t, e));
            high_s = fmax(high_s, firing_s(d, t, e));
            t0_s = fmin(t0_s, a->transmits[t].t0_s);
        }
        if (low_s > high_s)
            continue;
        d->has_delays |= high_s - low_s > same_s;
        d->has_delays |= flight_mixer_hz(d) > 0 &&
                         (sono_acquisition_t0_varies(a) || fabs(low_s + t0_s) > same_s);
        first_s = fmin(first_s, low_s);
        last_s = fmax(last_s, high_s);
        s->t0_s[s->n_elements] = 0 - low_s;
        s->elements[s->n_elements++] = e;
    }
    for (size_t i = 0; i < s->n_elements && (d->has_delays || last_s - first_s <= same_s); i++)
        s->t0_s[i] = fmin(fmax(t0_s, 0 - last_s), 0 - first_s);
    if (!d->has_delays)
        return SONO_OK;

    const double most_records = 8, guard_samples = 16;
    double span_samples = (last_s - first_s) * a->sample_rate_hz;
    if (span_samples > most_records * (double)d->in->n_samples)
        return sono_refuse(err, "acquisition.transmits",
                           "the firings and t0_s span %.3g samples, and a trace has %zu; check "
                           "their units",
                           span_samples, d->in->n_samples);
    d->fft_length = sono_fft_length(d->in->n_samples + (size_t)(span_samples + guard_samples));
    return SONO_OK;
}

static bool keeps_channels(const sono_format *in)
{
    const sono_acquisition *a = in->acquisition;
    for (size_t i = 0; i < a->n_traces && !a->has_pairs; i++)
        if (a->traces[i].element != a->traces[i % in->n_channels].element)
            return false;
    return !a->has_pairs;
}

static bool hears(const draft *d, size_t transmit, size_t element)
{
    return d->trace_of[transmit * d->a->probe.n_elements + element] >= 0;
}

static bool hear_alike(const draft *d, size_t one, size_t other)
{
    for (size_t t = 0; t < d->a->n_transmits; t++)
        if (hears(d, t, one) != hears(d, t, other))
            return false;
    return true;
}

static size_t count_heard(const draft *d, size_t element)
{
    size_t n = 0;
    for (size_t t = 0; t < d->a->n_transmits; t++)
        n += hears(d, t, element);
    return n;
}

/* The output lists the elements that hear group by group. */
static sono_status group_channels(draft *d, sono_error *err)
{
    const sono_acquisition *a = d->a;
    sono_decode_setup *s = d->setup;
    size_t n = a->probe.n_elements;
    if (d->keeps_channels) {
        s->n_channels = d->in->n_channels;
        s->groups[s->n_groups++] =
            (sono_decoding){.n_transmits = a->n_transmits, .n_channels = s->n_channels};
        return SONO_OK;
    }
    d->trace_of = calloc(a->n_transmits * n, sizeof *d->trace_of);
    s->channel_elements = calloc(n, sizeof *s->channel_elements);
    if (!d->trace_of || !s->channel_elements)
        return sono_fail_memory(err);
    SONO_TRY(sono_acquisition_map_traces(d->trace_of, a, err));
    for (size_t e = 0; e < n; e++) {
        bool is_listed = false;
        for (size_t g = 0; g < s->n_groups && !is_listed; g++)
            is_listed = hear_alike(d, e, s->channel_elements[s->groups[g].first_channel]);
        if (is_listed || !count_heard(d, e))
            continue;
        if (s->n_groups == SONO_MAX_DECODE_GROUPS)
            return sono_refuse(
                err, a->has_pairs ? "acquisition.pairs" : "acquisition.channel_elements",
                "the elements heard more than %d different sets of transmits; decode needs a "
                "fixed receive aperture, or a few that a multiplexer switches between",
                SONO_MAX_DECODE_GROUPS);
        size_t first = s->n_channels;
        for (size_t other = e; other < n; other++)
            if (hear_alike(d, e, other))
                s->channel_elements[s->n_channels++] = other;
        s->groups[s->n_groups++] = (sono_decoding){.n_transmits = count_heard(d, e),
                                                   .first_channel = first,
                                                   .n_channels = s->n_channels - first};
    }
    return SONO_OK;
}

/* Transmit t of the acquisition is this row of the group's code. */
static void fill_row(sono_decoding *p, size_t row, const draft *d, size_t t)
{
    const sono_acquisition *a = d->a;
    const sono_decode_setup *s = d->setup;
    for (size_t c = 0; c < p->n_channels; c++)
        p->trace_of[row * p->n_channels + c] =
            d->keeps_channels ? (uint32_t)(t * p->n_channels + c)
                              : (uint32_t)d->trace_of[t * a->probe.n_elements +
                                                      s->channel_elements[p->first_channel + c]];
    for (size_t i = 0, at = row * p->n_elements; i < p->n_elements; i++, at++) {
        p->amplitudes[at] = sono_acquisition_amplitude(a, t, s->elements[i]);
        if (d->has_delays && p->amplitudes[at] != 0)
            p->delays_samples[at] =
                (firing_s(d, t, s->elements[i]) + s->t0_s[i]) * a->sample_rate_hz;
    }
    if (d->has_delays)
        p->phase_rad[row] = 2 * SONO_PI * flight_mixer_hz(d) * (s->t0_s[0] - a->transmits[t].t0_s);
}

static sono_status fill_group(sono_decoding *p, const draft *d, sono_error *err)
{
    const sono_acquisition *a = d->a;
    const sono_decode_setup *s = d->setup;
    p->dtype = d->in->dtype;
    p->n_elements = s->n_elements;
    p->n_samples = d->in->n_samples;
    p->n_traces = a->n_traces;
    p->n_frame_channels = s->n_channels;
    p->fft_length = d->fft_length;
    p->mixer_frequency = fmax(a->demodulation_frequency_hz, 0) / a->sample_rate_hz;
    p->center_frequency = a->center_frequency_hz / a->sample_rate_hz;
    /* With no centre stated, IQ lies about its mixer, and RF under the sample rate or half of it.
     */
    if (isnan(p->center_frequency))
        p->center_frequency = p->mixer_frequency > 0            ? p->mixer_frequency
                              : sono_dtype_is_complex(p->dtype) ? 0.5
                                                                : 0;
    p->trace_of = calloc(p->n_transmits * p->n_channels, sizeof *p->trace_of);
    p->amplitudes = calloc(p->n_transmits * p->n_elements, sizeof *p->amplitudes);
    if (d->has_delays) {
        p->delays_samples = calloc(p->n_transmits * p->n_elements, sizeof *p->delays_samples);
        p->phase_rad = calloc(p->n_transmits, sizeof *p->phase_rad);
    }
    if (!p->trace_of || !p->amplitudes || (d->has_delays && !(p->delays_samples && p->phase_rad)))
        return sono_fail_memory(err);
    for (size_t t = 0, row = 0; t < a->n_transmits; t++)
        if (d->keeps_channels || hears(d, t, s->channel_elements[p->first_channel]))
            fill_row(p, row++, d, t);
    return SONO_OK;
}

/* Delays can tell elements apart that the amplitudes alone do not. */
static sono_status check_rank(const sono_decoding *p, sono_error *err)
{
    size_t rank = 0, delayed_rank = 0;
    SONO_TRY(sono_decoding_rank(&rank, p, 0, err));
    if (rank < p->n_elements && p->delays_samples)
        SONO_TRY(sono_decoding_rank(&delayed_rank, p, p->center_frequency, err));
    rank = SONO_MAX(rank, delayed_rank);
    if (rank == p->n_elements)
        return SONO_OK;
    return sono_refuse(
        err, "acquisition.transmits.apodization",
        "the code has rank %zu and %zu elements send, so it cannot tell them apart. "
        "In a config, select the transmits that have one sign and beamform those, or "
        "give decode a regularization, such as 0.1, for an estimate",
        rank, p->n_elements);
}

static sono_status fill_groups(draft *d, double regularization, sono_error *err)
{
    const sono_acquisition *a = d->a;
    sono_decode_setup *s = d->setup;
    SONO_TRY(find_elements(d, err));
    SONO_TRY(group_channels(d, err));
    /* Waves of one sign light some directions and not others, and their estimate is still a true
     * image of those. What a code leaves out shows as false echoes. */
    bool is_waves = d->has_delays && sono_acquisition_find_mixed_signs(a) == a->n_transmits;
    for (sono_decoding *p = s->groups; p < s->groups + s->n_groups; p++) {
        SONO_TRY(fill_group(p, d, err));
        if (!is_waves && !(regularization > 0))
            SONO_TRY(check_rank(p, err));
        if (d->has_delays) {
            p->regularization = isnan(regularization) ? default_regularization
                                                      : fmax(regularization, least_regularization);
            continue;
        }
        p->regularization = regularization > 0 ? fmax(regularization, least_regularization) : 0;
        SONO_TRY(sono_decoding_invert(p, err));
    }
    return SONO_OK;
}

static sono_status check_size(const sono_acquisition *a, sono_error *err)
{
    size_t n_senders = 0;
    for (size_t e = 0; e < a->probe.n_elements; e++) {
        size_t t = 0;
        while (t < a->n_transmits && sono_acquisition_amplitude(a, t, e) == 0)
            t++;
        n_senders += t < a->n_transmits;
    }
    if (SONO_MAX(a->n_transmits, n_senders) <= SONO_MAX_DECODE_SIZE)
        return SONO_OK;
    return sono_refuse(err, "acquisition.transmits",
                       "decode takes at most %d transmits and as many elements that send, got %zu "
                       "and %zu",
                       SONO_MAX_DECODE_SIZE, a->n_transmits, n_senders);
}

sono_status sono_decode_setup_create(sono_decode_setup *out, const sono_format *channels,
                                     double regularization, sono_error *err)
{
    const sono_acquisition *a = channels->acquisition;
    draft d = {.setup = out, .in = channels, .a = a, .keeps_channels = keeps_channels(channels)};
    *out = (sono_decode_setup){0};
    SONO_TRY(sono_acquisition_need_geometry(a, err));
    if (a->wave == SONO_WAVE_NONE)
        return sono_refuse(err, "acquisition.transmits.type",
                           "is \"none\": nothing was sent, so there is nothing to decode");
    if (a->wave == SONO_WAVE_PULSE_ECHO)
        return sono_refuse(err, "acquisition.transmits.type",
                           "is \"pulse_echo\": each element sent alone, so there is no code");
    SONO_TRY(check_size(a, err));
    sono_status status = sono_firing_times_create(&d.firings_s, a, err);
    if (status == SONO_OK)
        status = fill_groups(&d, regularization, err);
    free(d.firings_s);
    free(d.trace_of);
    return status;
}

void sono_decode_setup_destroy(sono_decode_setup *setup)
{
    for (size_t g = 0; g < setup->n_groups; g++)
        sono_decoding_destroy(&setup->groups[g]);
    free(setup->elements);
    free(setup->t0_s);
    free(setup->channel_elements);
    *setup = (sono_decode_setup){0};
}
