/* The transmits of a zea track, and when they were fired. They are read from their firing delays,
 * as zea's own beamformer does, since files disagree on the unit of their focus distances. */
#include <stdio.h>

#include "base/free_bytes.h"
#include "formats/readers/zea.h"

/* One number for all the transmits, or one for each; NAN if it is absent. */
static sono_status read_each(double **out, const sono_zea_track *track, const char *name,
                             sono_error *err)
{
    sono_field field = sono_zea_scan(track, name);
    size_t n = track->n_transmits;
    sono_numbers numbers;
    SONO_TRY(sono_field_numbers(&numbers, field, err));
    if (numbers.count > 1 && numbers.count != n)
        return sono_refuse(err, field.name,
                           "need one value, or one for each of %zu transmits; got %zu", n,
                           numbers.count);
    SONO_TRY(SONO_INPUT_SCRATCH(out, field.input, n, err));
    for (size_t t = 0; t < n; t++)
        (*out)[t] = numbers.count ? numbers.values[t % numbers.count] : NAN;
    return SONO_OK;
}

static sono_status read_firings(sono_zea_track *track, sono_error *err)
{
    const double longest_s = SONO_LONGEST_TIME_S / 10;
    sono_field delays = sono_zea_scan(track, "t0_delays");
    size_t n = track->n_transmits * track->n_elements;
    double *weights = NULL;
    sono_table_shape shape = {track->n_transmits, track->n_elements, INFINITY, "", SONO_REQUIRED};
    SONO_TRY(sono_field_table(&track->delays_s, delays, shape, err));
    shape =
        (sono_table_shape){track->n_transmits, track->n_elements, 1e6, "amplitudes", SONO_OPTIONAL};
    SONO_TRY(sono_field_table(&weights, sono_zea_scan(track, "tx_apodizations"), shape, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&track->amplitudes, delays.input, n, err));
    for (size_t i = 0; i < n; i++) {
        track->amplitudes[i] = weights ? weights[i] : 1;
        if (track->amplitudes[i] == 0)
            track->delays_s[i] = NAN;
        else if (!(fabs(track->delays_s[i]) <= longest_s))
            return sono_refuse(err, delays.name, "need seconds, at most %g in size, got %g",
                               longest_s, track->delays_s[i]);
    }
    return SONO_OK;
}

static sono_status read_listed_waveform(sono_numbers *out, sono_field group, double index,
                                        sono_error *err)
{
    char name[32];
    snprintf(name, sizeof name, "waveform_%03.0f", index);
    SONO_TRY(sono_field_numbers(out, sono_field_in(group, name), err));
    return out->count ? SONO_OK : sono_refuse(err, sono_field_in(group, name).name, "missing");
}

/* Older files have a group of waveforms, and each transmit's index into it. */
static sono_status read_waveforms(sono_zea_track *track, sono_error *err)
{
    sono_field field = sono_zea_scan(track, "waveforms_two_way");
    bool is_group = sono_field_exists(sono_field_in(field, "waveform_000"));
    sono_zea_transmit *transmits = track->transmits;
    sono_numbers all = {0};
    double *indices = NULL;
    sono_table_shape shape = {1, track->n_transmits, UINT16_MAX, "indices",
                              is_group ? SONO_REQUIRED : SONO_OPTIONAL};
    SONO_TRY(sono_field_table(&indices, sono_zea_scan(track, "tx_waveform_indices"), shape, err));
    if (!is_group && !indices)
        SONO_TRY(sono_field_numbers(&all, field, err));
    if (all.count % track->n_transmits)
        return sono_refuse(err, field.name, "need a row for each of %zu transmits",
                           track->n_transmits);
    for (size_t t = 0, n = all.count / track->n_transmits;
         t < track->n_transmits && (n || is_group); t++)
        if (!is_group)
            transmits[t].waveform = (sono_numbers){all.values + t * n, n};
        else if (t && indices[t] == indices[t - 1])
            transmits[t].waveform = transmits[t - 1].waveform;
        else
            SONO_TRY(read_listed_waveform(&transmits[t].waveform, field, indices[t], err));
    return SONO_OK;
}

/* From -1 to 1, or NAN if either is blank. */
static double correlate(sono_numbers a, sono_numbers b)
{
    double both = 0, a_squared = 0, b_squared = 0;
    for (size_t i = 0; i < SONO_MAX(a.count, b.count); i++) {
        double p = i < a.count ? a.values[i] : 0, q = i < b.count ? b.values[i] : 0;
        both += p * q;
        a_squared += p * p;
        b_squared += q * q;
    }
    return both / sqrt(a_squared * b_squared);
}

/* The waveforms that have come so far, but for their sign and size. */
typedef struct {
    sono_numbers waveforms[16];
    size_t count;
} pulses;

/* Gives the number of a waveform's pulse, and -1 as its sign if it is that pulse inverted. */
static size_t find_pulse(double *sign, pulses *known, sono_numbers waveform)
{
    const double alike = 0.95;
    *sign = 1;
    for (size_t i = 0; i < known->count; i++) {
        double likeness = correlate(known->waveforms[i], waveform);
        if (fabs(likeness) > alike) {
            *sign = copysign(1, likeness);
            return i;
        }
    }
    if (known->count == SONO_COUNT(known->waveforms) || isnan(correlate(waveform, waveform)))
        return SONO_COUNT(known->waveforms);
    known->waveforms[known->count] = waveform;
    return known->count++;
}

/* A scanner inverts a pulse by its apodization or by its waveform. Both end in the amplitudes. */
static void describe_shots(sono_shot *shots, sono_zea_track *track)
{
    size_t n = track->n_elements;
    pulses known = {0};
    for (size_t t = 0; t < track->n_transmits; t++) {
        sono_zea_transmit *one = &track->transmits[t];
        double sign = 1, *amplitudes = track->amplitudes + t * n;
        size_t pulse = find_pulse(&sign, &known, one->waveform);
        one->is_passive = true;
        for (size_t e = 0; e < n; e++) {
            one->is_passive &= amplitudes[e] == 0;
            amplitudes[e] = amplitudes[e] == 0 ? 0 : sign * amplitudes[e];
        }
        sono_shot *shot = &shots[t];
        shot->kind = SONO_DIGEST(shot->kind, one->is_passive, one->pulse_hz, one->mixer_hz);
        shot->shape = sono_digest(SONO_DIGEST(shot->kind, one->initial_s, (double)pulse),
                                  track->delays_s + t * n, n);
        if (track->elements)
            shot->shape = sono_digest(shot->shape, track->elements + t * track->n_channels,
                                      track->n_channels);
        shot->wave = sono_digest(sono_digest(shot->shape, amplitudes, n), one->waveform.values,
                                 one->waveform.count);
    }
}

sono_status sono_zea_read_transmits(sono_zea_track *track, sono_shot *shots, sono_error *err)
{
    size_t n = track->n_transmits;
    double *pulses_hz = NULL, *mixers_hz = NULL, *initial_s = NULL;
    sono_numbers positions_m;
    sono_table_shape shape = {n, track->n_channels, INFINITY, "", SONO_OPTIONAL};
    SONO_TRY(sono_field_table(&track->elements, sono_zea_scan(track, "rx_aperture_indices"), shape,
                              err));
    SONO_TRY(sono_field_numbers(&positions_m, sono_zea_probe(track, "probe_geometry"), err));
    if (positions_m.count < 3)
        return sono_refuse(err, sono_zea_probe(track, "probe_geometry").name, "missing");
    track->n_elements = track->elements ? positions_m.count / 3 : track->n_channels;
    SONO_TRY(read_firings(track, err));
    SONO_TRY(read_each(&pulses_hz, track, "center_frequency", err));
    SONO_TRY(read_each(&mixers_hz, track, "demodulation_frequency", err));
    shape = (sono_table_shape){1, n, SONO_LONGEST_TIME_S, "seconds", SONO_REQUIRED};
    SONO_TRY(sono_field_table(&initial_s, sono_zea_scan(track, "initial_times"), shape, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&track->transmits, track->group.input, n, err));
    for (size_t t = 0; t < n; t++)
        track->transmits[t] = (sono_zea_transmit){
            .pulse_hz = pulses_hz[t], .mixer_hz = mixers_hz[t], .initial_s = initial_s[t]};
    SONO_TRY(read_waveforms(track, err));
    describe_shots(shots, track);
    return SONO_OK;
}

/* The time from a track's firing to the file's next, or NAN. A file may give one frame's for all.
 */
static double find_gap_s(const sono_zea_track *track, size_t firing)
{
    size_t n = track->gaps_s.count, i = n && n == track->n_transmits ? firing % n : firing;
    return i < n && track->gaps_s.values[i] >= 0 && isfinite(track->gaps_s.values[i])
               ? track->gaps_s.values[i]
               : NAN;
}

/* track_schedule names the track of every firing in turn. A lone track needs none. */
sono_status sono_zea_find_times(sono_zea_track *tracks, size_t n, sono_error *err)
{
    sono_input *s = tracks->group.input;
    sono_numbers schedule = {0};
    size_t *n_fired = NULL;
    if (n > 1)
        SONO_TRY(sono_field_numbers(&schedule, sono_field_at(s, "track_schedule"), err));
    SONO_TRY(SONO_INPUT_SCRATCH(&n_fired, s, n, err));
    for (sono_zea_track *t = tracks; t < tracks + n && (n == 1 || schedule.count); t++) {
        SONO_TRY(sono_field_numbers(&t->gaps_s, sono_zea_scan(t, "time_to_next_transmit"), err));
        if (!t->gaps_s.count)
            continue;
        SONO_TRY(sono_host_check_free_bytes(t->n_frames * t->n_transmits, sizeof(double), NULL,
                                            "transmits' times", err));
        SONO_TRY(SONO_INPUT_SCRATCH(&t->times_s, s, t->n_frames * t->n_transmits, err));
    }
    size_t n_firings =
        n == 1 && tracks->times_s ? tracks->n_frames * tracks->n_transmits : schedule.count;
    double now_s = 0;
    for (size_t i = 0; i < n_firings && !isnan(now_s); i++) {
        double index = n == 1 ? 0 : schedule.values[i];
        if (!(index >= 0 && index < (double)n))
            return sono_refuse(err, "track_schedule", "need tracks from 0 to %zu, got %g", n - 1,
                               index);
        sono_zea_track *t = &tracks[(size_t)index];
        size_t firing = n_fired[(size_t)index]++;
        if (t->times_s && firing < t->n_frames * t->n_transmits)
            t->times_s[firing] = now_s;
        now_s += find_gap_s(t, firing);
    }
    for (size_t i = 0; i < n; i++) {
        tracks[i].end_s = now_s;
        if (n_fired[i] < tracks[i].n_frames * tracks[i].n_transmits)
            tracks[i].times_s = NULL;
    }
    return SONO_OK;
}
