/* The HDF5 files of the zea toolbox. The subsequences of all its tracks are numbered together. */
#include "formats/readers/zea.h"

#include <complex.h>
#include <stdio.h>
#include <string.h>

#include "formats/containers/hdf5_store.h"
#include "formats/geometry.h"
#include "formats/regroup.h"

/* Files do not state the rate of their waveforms; zea takes it to be this. */
static const double waveform_rate_hz = 250e6;

/* The chosen track, with the transmits of one frame at the start of its tables. */
typedef struct {
    sono_input *input;
    sono_zea_track *track;
    size_t n_transmits;
    bool is_passive;
    double pulse_hz, speed_m_per_s;
} zea;

static sono_field find_samples(sono_field track) { return sono_field_in(track, "data/raw_data"); }

static bool is_track(sono_field object) { return sono_field_exists(find_samples(object)); }

static bool recognise(sono_input *input) { return sono_field_is_found(input, is_track); }

/* Makes a track's samples the input's, in place of any other's. */
static sono_status use_samples(sono_axis_order *order, sono_field track, sono_error *err)
{
    sono_input *s = track.input;
    *order = (sono_axis_order){
        5,
        {SONO_AXIS_FRAME, SONO_AXIS_TRANSMIT, SONO_AXIS_SAMPLE, SONO_AXIS_CHANNEL, SONO_AXIS_IQ}};
    sono_framing_destroy(&s->framing);
    sono_lazy_destroy(&s->array);
    SONO_TRY(sono_field_open_samples(find_samples(track), err));
    if (s->array->rank < order->count && s->array->shape[s->array->rank - 1] > 2)
        order->count--;
    return sono_field_use_samples(find_samples(track), *order, err);
}

static sono_field find_numbered_track(sono_input *s, size_t index)
{
    char name[48];
    snprintf(name, sizeof name, "tracks/track_%zu", index);
    return sono_field_at(s, name);
}

/* Lists tracks/track_N, and counts the frames and transmits of those that can be chosen. Any other
 * group, as in an older file, stands alone. */
static sono_status list_tracks(sono_zea_track **out, size_t *n, sono_input *s, sono_error *err)
{
    enum { MOST_TRACKS = 4096 };
    const char *wanted = s->request->variable;
    uint64_t address = wanted ? sono_hdf5_address(s->store, wanted) : 0;
    bool is_listed = false;
    for (*n = 0; *n < MOST_TRACKS && sono_hdf5_address(s->store, find_numbered_track(s, *n).name);
         ++*n) {
        sono_field group = find_numbered_track(s, *n);
        is_listed |=
            is_track(group) && (!wanted || sono_hdf5_address(s->store, group.name) == address);
    }
    *n = is_listed ? *n : 1;
    SONO_TRY(SONO_INPUT_SCRATCH(out, s, *n, err));
    for (size_t i = 0; i < *n; i++) {
        sono_zea_track *t = &(*out)[i];
        sono_axis_order order;
        t->group = is_listed ? find_numbered_track(s, i) : sono_field_choose(s, is_track, "tracks");
        if (is_listed && (!is_track(t->group) ||
                          (wanted && sono_hdf5_address(s->store, t->group.name) != address)))
            continue;
        SONO_TRY(use_samples(&order, t->group, err));
        t->n_frames = s->contents.n_frames;
        t->n_transmits = s->contents.format.n_transmits;
        t->n_channels = s->contents.format.n_channels;
    }
    return SONO_OK;
}

/* The shots of all the tracks, one track after another. */
static sono_status list_shots(sono_shot **out, size_t *n_shots, sono_zea_track *tracks, size_t n,
                              sono_error *err)
{
    *n_shots = 0;
    for (size_t i = 0; i < n; i++)
        *n_shots += tracks[i].n_transmits;
    SONO_TRY(SONO_INPUT_SCRATCH(out, tracks->group.input, *n_shots, err));
    SONO_TRY(sono_zea_find_times(tracks, n, err));
    sono_shot *shots = *out;
    for (size_t i = 0; i < n; shots += tracks[i++].n_transmits) {
        for (size_t t = 0; t < tracks[i].n_transmits; t++)
            shots[t] =
                (sono_shot){.kind = i, .time_s = tracks[i].times_s ? tracks[i].times_s[t] : NAN};
        if (tracks[i].n_transmits)
            SONO_TRY(sono_zea_read_transmits(&tracks[i], shots, err));
    }
    return SONO_OK;
}

static sono_status choose_subsequence(zea *z, sono_error *err)
{
    sono_input *s = z->input;
    sono_zea_track *t = NULL;
    sono_shot *shots = NULL;
    sono_subsequence chosen;
    sono_axis_order order;
    size_t n_tracks = 0, n_shots = 0, first = 0;
    SONO_TRY(list_tracks(&t, &n_tracks, s, err));
    SONO_TRY(list_shots(&shots, &n_shots, t, n_tracks, err));
    SONO_TRY(sono_subsequence_choose(&chosen, s, shots, n_shots, err));
    for (; chosen.first >= first + t->n_transmits; t++)
        first += t->n_transmits;
    if (t->n_transmits < n_shots && !s->request->subsequence)
        sono_input_warn(s, "of the file's %zu tracks, \"%s\" is read", n_tracks, t->group.name);
    for (size_t i = 0; i < chosen.n_repeats * chosen.n_transmits; i++)
        chosen.shots[i] -= first;
    SONO_TRY(use_samples(&order, t->group, err));
    SONO_TRY(sono_regroup(s->state, s, order, &chosen, err));
    sono_firing_times times = {sono_zea_scan(t, "time_to_next_transmit"), t->times_s, NAN,
                               t->end_s};
    if (t->times_s)
        SONO_TRY(sono_regroup_time(s->state, &chosen, times, err));
    sono_regroup_rows(t->transmits, sizeof *t->transmits, &chosen);
    sono_regroup_rows(t->delays_s, t->n_elements * sizeof(double), &chosen);
    sono_regroup_rows(t->amplitudes, t->n_elements * sizeof(double), &chosen);
    sono_regroup_rows(t->elements, t->n_channels * sizeof(double), &chosen);
    *z = (zea){.input = s,
               .track = t,
               .n_transmits = chosen.n_transmits,
               .is_passive = t->transmits->is_passive};
    return SONO_OK;
}

/* zea demodulates at demodulation_frequency, which in harmonic imaging is not the pulse's. Where
 * nothing is sent, the pulse's may be 0. */
static sono_status put_frequencies(zea *z, sono_error *err)
{
    sono_field centre = sono_zea_scan(z->track, "center_frequency");
    sono_field mixer = sono_zea_scan(z->track, "demodulation_frequency");
    double rate_hz, mixer_hz = z->track->transmits->mixer_hz, echo_hz = mixer_hz;
    SONO_TRY(sono_field_put(&rate_hz, "sample_rate_hz",
                            sono_zea_scan(z->track, "sampling_frequency"), SONO_REQUIRED, err));
    z->pulse_hz = z->track->transmits->pulse_hz;
    if (z->is_passive && !(z->pulse_hz > 0)) {
        centre = sono_zea_probe(z->track, "probe_center_frequency");
        SONO_TRY(sono_field_number(&z->pulse_hz, centre, err));
    }
    SONO_TRY(sono_field_state(&z->pulse_hz, "center_frequency_hz", centre,
                              z->is_passive ? SONO_OPTIONAL : SONO_REQUIRED, err));
    SONO_TRY(sono_field_state(&echo_hz, "center_frequency_hz", mixer, SONO_OPTIONAL, err));
    if (!sono_dtype_is_complex(z->input->contents.format.dtype))
        return SONO_OK;
    mixer_hz = isnan(mixer_hz) ? z->pulse_hz : mixer_hz;
    return sono_field_state(&mixer_hz, "demodulation_frequency_hz", mixer, SONO_REQUIRED, err);
}

static sono_status put_probe(const zea *z, sono_error *err)
{
    const sono_zea_track *t = z->track;
    sono_field geometry = sono_zea_probe(t, "probe_geometry");
    double *positions_m = NULL;
    if (t->elements)
        SONO_TRY(sono_put_table(z->input, "channel_elements", t->elements, z->n_transmits,
                                t->n_channels, err));
    sono_table_shape shape = {t->n_elements, 3, INFINITY, "", SONO_REQUIRED};
    SONO_TRY(sono_field_table(&positions_m, geometry, shape, err));
    return sono_put_probe(NULL, geometry, positions_m, NULL, t->n_elements, err);
}

/* The envelope is taken with two periods of the carrier under a Hann window. */
static sono_status find_peak_s(double *out, const zea *z, sono_numbers waveform, sono_error *err)
{
    double period = waveform_rate_hz / z->pulse_hz, highest = 0;
    size_t reach = (size_t)fmin(period, (double)waveform.count);
    double complex *taps = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&taps, z->input, 2 * reach + 1, err));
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

/* Leaves the times 0 if the file has no waveforms, or nothing is sent. */
static sono_status find_peaks(double *peaks_s, const zea *z, sono_error *err)
{
    const sono_zea_transmit *transmits = z->track->transmits;
    for (size_t t = 0; t < z->n_transmits && !z->is_passive; t++) {
        sono_numbers waveform = transmits[t].waveform;
        if (!waveform.count)
            continue;
        if (t && waveform.count == transmits[t - 1].waveform.count &&
            memcmp(waveform.values, transmits[t - 1].waveform.values,
                   waveform.count * sizeof(double)) == 0)
            peaks_s[t] = peaks_s[t - 1];
        else
            SONO_TRY(find_peak_s(&peaks_s[t], z, waveform, err));
    }
    return SONO_OK;
}

/* What the lens adds to an echo from straight ahead. Older files give its delay one way, in
 * periods. Newer ones give a layer, which takes the place of as much of the medium. */
static sono_status find_lens_s(double *out, const zea *z, sono_error *err)
{
    const cJSON *given = z->input->request->acquisition;
    sono_field speed = sono_zea_probe(z->track, "lens_sound_speed");
    double periods, thickness_m, lens_m_per_s, n_crossings = z->is_passive ? 1 : 2;
    SONO_TRY(sono_field_scalar(&periods, sono_zea_probe(z->track, "lens_correction"), 100,
                               "wavelengths", SONO_OPTIONAL, err));
    SONO_TRY(sono_field_scalar(&thickness_m, sono_zea_probe(z->track, "lens_thickness"), 0.02,
                               "metres", SONO_OPTIONAL, err));
    SONO_TRY(sono_field_number(&lens_m_per_s, speed, err));
    if (thickness_m != 0 && lens_m_per_s < 100)
        return sono_refuse(err, speed.name, "need metres a second, got %g", lens_m_per_s);
    *out = thickness_m != 0 ? n_crossings * thickness_m * (1 / lens_m_per_s - 1 / z->speed_m_per_s)
           : periods != 0   ? n_crossings * periods / z->pulse_hz
                            : 0;
    if (!isnan(*out))
        return SONO_OK;
    double given_s = cJSON_GetNumberValue(sono_json_get(given, "lens_delay_s"));
    *out = isnan(given_s) ? 0 : given_s;
    if (!isnan(given_s) || sono_json_get(given, "t0_s"))
        return SONO_OK;
    return sono_input_lack(z->input, err, "acquisition.lens_delay_s",
                           "missing (the file tells of a lens, but without %s its delay is "
                           "unknown). Give the time that it adds to an echo, or 0 to ignore it",
                           thickness_m != 0 ? speed.name : "center_frequency");
}

static sono_status read_start_times(double *t0_s, const zea *z, sono_error *err)
{
    sono_input *s = z->input;
    size_t n = z->n_transmits;
    double *peaks_s = NULL, lens_s = 0;
    for (size_t t = 0; t < n; t++)
        t0_s[t] = z->track->transmits[t].initial_s;
    SONO_TRY(SONO_INPUT_SCRATCH(&peaks_s, s, n, err));
    SONO_TRY(find_peaks(peaks_s, z, err));
    SONO_TRY(find_lens_s(&lens_s, z, err));
    if (lens_s != 0)
        SONO_TRY(sono_input_put_number(s, "lens_delay_s", lens_s, err));
    SONO_TRY(sono_input_note(s, err,
                             "t0_s = %s s (initial_times, from the zero of t0_delays) - %s s (the "
                             "peak of waveforms_two_way, if any) - %g s (the lens, if any)",
                             sono_describe_span(t0_s, n).text, sono_describe_span(peaks_s, n).text,
                             lens_s));
    for (size_t t = 0; t < n; t++)
        t0_s[t] -= peaks_s[t] + lens_s;
    return SONO_OK;
}

static sono_status put_transmits(const zea *z, sono_error *err)
{
    sono_input *s = z->input;
    const sono_zea_track *t = z->track;
    double *t0_s = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&t0_s, s, z->n_transmits, err));
    SONO_TRY(read_start_times(t0_s, z, err));
    if (!z->is_passive)
        return sono_put_firings(
            s, (sono_firings){z->n_transmits, t->n_elements, t->delays_s, t0_s, t->amplitudes},
            err);
    SONO_TRY(sono_input_put(s, "transmits.type", cJSON_CreateString("none"), err));
    return sono_put_start_times(s, t0_s, z->n_transmits, err);
}

static sono_status open_zea(sono_input *s, sono_error *err)
{
    sono_regrouped *frames = s->state;
    zea z = {.input = s};
    SONO_TRY(choose_subsequence(&z, err));
    SONO_TRY(put_frequencies(&z, err));
    SONO_TRY(sono_field_put(&z.speed_m_per_s, "sound_speed_m_per_s",
                            sono_zea_scan(z.track, "sound_speed"), SONO_REQUIRED, err));
    SONO_TRY(put_probe(&z, err));
    SONO_TRY(put_transmits(&z, err));
    SONO_TRY(sono_zea_read_poses(s, frames->timestamps_s, err));
    return sono_correction_undo_gain(&frames->correction, sono_zea_scan(z.track, "tgc_gain_curve"),
                                     err);
}

static sono_status read_zea(sono_input *s, const sono_frame_order *order, sono_error *err)
{
    return sono_regrouped_read(s->state, s, order, err);
}

static void release(sono_input *input) { sono_regrouped_free(input->state); }

const sono_file_format sono_file_zea = {
    .name = "zea",
    .takes = SONO_TAKES_VARIABLE | SONO_TAKES_SUBSEQUENCES | SONO_TAKES_UNDO_GAIN,
    .state_bytes = sizeof(sono_regrouped),
    .recognise = recognise,
    .open = open_zea,
    .read = read_zea,
    .release = release,
};
