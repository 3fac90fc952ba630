/* The HDF5 files of the zea toolbox. A track is a group with `data` and `scan`: the root in older
 * files, and tracks/track_N from zea 0.1. Transmits are read from their firing delays, as zea's own
 * beamformer does, since files disagree on the unit of their focus distances. */
#include <complex.h>
#include <stdio.h>
#include <string.h>

#include "formats/geometry.h"

/* Files do not state the rate of their waveforms; zea takes it to be this. */
static const double waveform_rate_hz = 250e6;

typedef struct {
    sono_field scan;
    size_t n_transmits, n_elements;
    double pulse_hz, speed_m_per_s;
} zea;

static bool is_track(sono_field object)
{
    return sono_field_exists(sono_field_in(object, "data/raw_data"));
}

static bool recognise(sono_input *input) { return sono_field_is_found(input, is_track); }

/* Older files keep the probe's fields with those of the scan. */
static sono_field probe_field(const zea *z, const char *name)
{
    sono_field older = sono_field_in(z->scan, name);
    return sono_field_exists(older) ? older
                                    : sono_field_in(sono_field_at(z->scan.input, "probe"), name);
}

static sono_status use_samples(sono_field samples, sono_error *err)
{
    sono_axis_order order = {
        5,
        {SONO_AXIS_FRAME, SONO_AXIS_TRANSMIT, SONO_AXIS_SAMPLE, SONO_AXIS_CHANNEL, SONO_AXIS_IQ}};
    SONO_TRY(sono_field_open_samples(samples, err));
    const sono_lazy_array *array = samples.input->array;
    if (array->rank < order.count && array->shape[array->rank - 1] > 2)
        order.count--;
    return sono_field_use_samples(samples, order, err);
}

/* zea demodulates at demodulation_frequency, which in harmonic imaging is not the pulse's. */
static sono_status put_frequencies(zea *z, sono_error *err)
{
    sono_field centre = sono_field_in(z->scan, "center_frequency");
    sono_field mixer = sono_field_in(z->scan, "demodulation_frequency");
    double rate_hz, echo_hz, mixer_hz;
    SONO_TRY(sono_field_put(&rate_hz, "sample_rate_hz",
                            sono_field_in(z->scan, "sampling_frequency"), SONO_REQUIRED, err));
    SONO_TRY(sono_field_put(&z->pulse_hz, "center_frequency_hz", centre, SONO_REQUIRED, err));
    SONO_TRY(sono_field_number(&mixer_hz, mixer, err));
    echo_hz = mixer_hz;
    SONO_TRY(sono_field_state(&echo_hz, "center_frequency_hz", mixer, SONO_OPTIONAL, err));
    if (!sono_dtype_is_complex(mixer.input->contents.format.dtype))
        return SONO_OK;
    mixer_hz = isnan(mixer_hz) ? z->pulse_hz : mixer_hz;
    return sono_field_state(&mixer_hz, "demodulation_frequency_hz", mixer, SONO_REQUIRED, err);
}

static sono_status put_probe(zea *z, sono_error *err)
{
    sono_input *s = z->scan.input;
    sono_field geometry = probe_field(z, "probe_geometry");
    size_t n_channels = s->contents.format.n_channels;
    double *elements = NULL, *positions_m = NULL;
    sono_numbers all;
    SONO_TRY(sono_field_numbers(&all, geometry, err));
    sono_table_shape shape = {z->n_transmits, n_channels, INFINITY, "", SONO_OPTIONAL};
    SONO_TRY(
        sono_field_table(&elements, sono_field_in(z->scan, "rx_aperture_indices"), shape, err));
    if (elements)
        SONO_TRY(sono_put_table(s, "channel_elements", elements, z->n_transmits, n_channels, err));
    z->n_elements = elements ? all.count / 3 : n_channels;
    shape = (sono_table_shape){z->n_elements, 3, INFINITY, "", SONO_REQUIRED};
    SONO_TRY(sono_field_table(&positions_m, geometry, shape, err));
    return sono_put_probe(NULL, geometry, positions_m, NULL, z->n_elements, err);
}

/* The envelope is taken with two periods of the carrier under a Hann window. */
static sono_status find_peak_s(double *out, const zea *z, sono_numbers waveform, sono_error *err)
{
    double period = waveform_rate_hz / z->pulse_hz, highest = 0;
    size_t reach = (size_t)fmin(period, (double)waveform.count);
    double complex *taps = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&taps, z->scan.input, 2 * reach + 1, err));
    for (size_t k = 0; k <= 2 * reach; k++) {
        double periods = ((double)k - (double)reach) / period;
        taps[k] = sono_window_at(SONO_WINDOW_HANN, fabs(periods)) * cexp(2 * SONO_PI * I * periods);
    }
    *out = 0;
    for (size_t i = 0; i < waveform.count; i++) {
        double complex sum = 0;
        for (size_t j = i - SONO_MIN(i, reach); j < SONO_MIN(i + reach + 1, waveform.count); j++)
            sum += taps[j + reach - i] * waveform.values[j];
        if (cabs(sum) > highest) {
            highest = cabs(sum);
            *out = (double)i / waveform_rate_hz;
        }
    }
    return SONO_OK;
}

/* Older files have a group of waveforms, and each transmit's index into it. */
static sono_status read_listed_waveform(sono_numbers *out, sono_field group, double index,
                                        sono_error *err)
{
    char name[32];
    snprintf(name, sizeof name, "waveform_%03.0f", index);
    SONO_TRY(sono_field_numbers(out, sono_field_in(group, name), err));
    return out->count ? SONO_OK : sono_refuse(err, sono_field_in(group, name).name, "missing");
}

/* Leaves the times 0 if the file has no waveforms. */
static sono_status find_peaks(double *peaks_s, const zea *z, sono_error *err)
{
    sono_field field = sono_field_in(z->scan, "waveforms_two_way");
    bool is_group = sono_field_exists(sono_field_in(field, "waveform_000"));
    sono_numbers all = {0}, waveform = {0}, previous = {0};
    double *indices = NULL;
    sono_table_shape shape = {1, z->n_transmits, UINT16_MAX, "indices",
                              is_group ? SONO_REQUIRED : SONO_OPTIONAL};
    SONO_TRY(sono_field_table(&indices, sono_field_in(z->scan, "tx_waveform_indices"), shape, err));
    if (!is_group && !indices)
        SONO_TRY(sono_field_numbers(&all, field, err));
    if (all.count % z->n_transmits)
        return sono_refuse(err, field.name, "need a row for each of %zu transmits", z->n_transmits);
    for (size_t t = 0, n = all.count / z->n_transmits; t < z->n_transmits && (n || is_group); t++) {
        if (is_group)
            SONO_TRY(read_listed_waveform(&waveform, field, indices[t], err));
        else
            waveform = (sono_numbers){all.values + t * n, n};
        if (t && waveform.count == previous.count &&
            memcmp(waveform.values, previous.values, waveform.count * sizeof(double)) == 0)
            peaks_s[t] = peaks_s[t - 1];
        else
            SONO_TRY(find_peak_s(&peaks_s[t], z, waveform, err));
        previous = waveform;
    }
    return SONO_OK;
}

/* What the lens adds to an echo from straight ahead. Older files give its delay one way, in
 * periods. Newer ones give a layer, which takes the place of as much of the medium. */
static sono_status find_lens_s(double *out, const zea *z, sono_error *err)
{
    sono_field speed = probe_field(z, "lens_sound_speed");
    double periods, thickness_m, lens_m_per_s;
    SONO_TRY(sono_field_scalar(&periods, probe_field(z, "lens_correction"), 100, "wavelengths",
                               SONO_OPTIONAL, err));
    SONO_TRY(sono_field_scalar(&thickness_m, probe_field(z, "lens_thickness"), 0.02, "metres",
                               SONO_OPTIONAL, err));
    *out = 2 * periods / z->pulse_hz;
    if (thickness_m == 0)
        return SONO_OK;
    SONO_TRY(sono_field_number(&lens_m_per_s, speed, err));
    if (isnan(lens_m_per_s)) {
        sono_input_warn(speed.input, "%s is absent, so the lens is not allowed for", speed.name);
        return SONO_OK;
    }
    if (!(lens_m_per_s >= 100))
        return sono_refuse(err, speed.name, "need metres a second, got %g", lens_m_per_s);
    *out = 2 * thickness_m * (1 / lens_m_per_s - 1 / z->speed_m_per_s);
    return SONO_OK;
}

static sono_status read_start_times(double **t0_s, const zea *z, sono_error *err)
{
    sono_input *s = z->scan.input;
    size_t n = z->n_transmits;
    double *peaks_s = NULL, lens_s;
    sono_table_shape shape = {1, n, SONO_LONGEST_TIME_S, "seconds", SONO_REQUIRED};
    SONO_TRY(sono_field_table(t0_s, sono_field_in(z->scan, "initial_times"), shape, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&peaks_s, s, n, err));
    SONO_TRY(find_peaks(peaks_s, z, err));
    SONO_TRY(find_lens_s(&lens_s, z, err));
    if (lens_s != 0)
        SONO_TRY(sono_input_put_number(s, "lens_delay_s", lens_s, err));
    SONO_TRY(sono_input_note(s, err,
                             "t0_s = %s s (initial_times, from the zero of t0_delays) - %s s (the "
                             "peak of waveforms_two_way, if any) - %g s (the lens, if any)",
                             sono_describe_span(*t0_s, n).text, sono_describe_span(peaks_s, n).text,
                             lens_s));
    for (size_t t = 0; t < n; t++)
        (*t0_s)[t] -= peaks_s[t] + lens_s;
    return SONO_OK;
}

static sono_status put_transmits(const zea *z, sono_error *err)
{
    sono_input *s = z->scan.input;
    sono_field apodizations = sono_field_in(z->scan, "tx_apodizations");
    double *delays_s = NULL, *weights = NULL, *t0_s = NULL;
    sono_table_shape shape = {z->n_transmits, z->n_elements, SONO_LONGEST_TIME_S / 10, "seconds",
                              SONO_REQUIRED};
    SONO_TRY(sono_field_table(&delays_s, sono_field_in(z->scan, "t0_delays"), shape, err));
    shape = (sono_table_shape){z->n_transmits, z->n_elements, INFINITY, "", SONO_OPTIONAL};
    SONO_TRY(sono_field_table(&weights, apodizations, shape, err));
    for (size_t i = 0; weights && i < z->n_transmits * z->n_elements; i++) {
        delays_s[i] = weights[i] == 0 ? NAN : delays_s[i];
        if (weights[i] < 0)
            sono_input_warn(s, "%s has inverted pulses, whose echoes keep their sign",
                            apodizations.name);
    }
    SONO_TRY(read_start_times(&t0_s, z, err));
    return sono_put_firings(s, (sono_firings){z->n_transmits, z->n_elements, delays_s, t0_s, NULL},
                            err);
}

/* Only where every frame takes the same time, and no other track comes between them. */
static sono_status put_frame_rate(const zea *z, sono_error *err)
{
    sono_field field = sono_field_in(z->scan, "time_to_next_transmit");
    sono_numbers gaps_s;
    double first_s = NAN, frame_s = 0;
    if (sono_field_exists(sono_field_at(field.input, "tracks/track_1")))
        return SONO_OK;
    SONO_TRY(sono_field_numbers(&gaps_s, field, err));
    for (size_t i = 0; i < gaps_s.count; i++) {
        frame_s += gaps_s.values[i];
        if ((i + 1) % z->n_transmits)
            continue;
        first_s = i < z->n_transmits ? frame_s : first_s;
        if (!(fabs(frame_s / first_s - 1) < 1e-3))
            return SONO_OK;
        frame_s = 0;
    }
    double rate_hz = 1 / first_s;
    return sono_field_state(&rate_hz, "frame_rate_hz", field, SONO_OPTIONAL, err);
}

static sono_status open_zea(sono_input *s, sono_error *err)
{
    sono_field track = sono_field_choose(s, is_track, "tracks");
    SONO_TRY(use_samples(sono_field_in(track, "data/raw_data"), err));
    zea z = {.scan = sono_field_in(track, "scan"), .n_transmits = s->contents.format.n_transmits};
    SONO_TRY(put_frequencies(&z, err));
    SONO_TRY(sono_field_put(&z.speed_m_per_s, "sound_speed_m_per_s",
                            sono_field_in(z.scan, "sound_speed"), SONO_REQUIRED, err));
    SONO_TRY(put_probe(&z, err));
    SONO_TRY(put_transmits(&z, err));
    return put_frame_rate(&z, err);
}

const sono_file_format sono_file_zea = {
    .name = "zea",
    .takes = SONO_TAKES_VARIABLE,
    .recognise = recognise,
    .open = open_zea,
};
