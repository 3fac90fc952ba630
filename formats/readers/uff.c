/* Channel data in UFF, the format of the UltraSound ToolBox (USTB), from other writers. A wave's
 * flight counts from its front crossing the origin, and sample n lies at
 * initial_time + delay + n / sampling_frequency on that clock. */
#include <stdio.h>

#include "formats/geometry.h"
#include "formats/readers/uff_apodization.h"
#include "formats/recorder/parts.h"
#include "formats/recorder/uff_layout.h"
#include "formats/regroup.h"
#include "model/transmits/transmits.h"

enum { WAVEFRONT_PLANE, WAVEFRONT_SPHERICAL, WAVEFRONT_PHOTOACOUSTIC };

/* Positions that are stored in single precision agree within this. */
static const double rounding_m = 1e-6;

typedef struct {
    sono_wave kind;
    sono_transmit transmit; /* with UFF's passage_s; delays_s only marks the silent elements */
    double delay_s;
} wave;

typedef struct {
    sono_acquisition medium; /* the probe and the sound speed */
    sono_regrouped frames;

    /* While the file is opened. */
    size_t n_waves;
    wave *waves;
    double *amplitudes; /* [wave][element] */
    double *apertures;  /* [wave][element]: 0, or NAN if it is silent */
    double *t0_s;
    double radius_m;       /* of a probe that says it is curved */
    double stated_m_per_s; /* the channel data's own sound speed */
} uff;

static bool is_version_0(sono_field object)
{
    return sono_field_exists(sono_field_in(object, "unique_waves"));
}

static bool is_channel_data(sono_field object)
{
    return sono_field_is_labelled(object, "class", "uff.channel_data") || is_version_0(object);
}

static bool recognise(sono_input *input) { return sono_field_is_found(input, is_channel_data); }

static sono_point direction(double azimuth_rad, double elevation_rad)
{
    return sono_transmit_direction(
        &(sono_transmit){.steer_rad = azimuth_rad, .elevation_rad = elevation_rad});
}

static sono_status put_probe(uff *u, sono_field probe, sono_error *err)
{
    enum { X, Y, Z, AZIMUTH, ELEVATION, WIDTH, HEIGHT, N_ROWS };
    sono_field geometry = sono_field_in(probe, "geometry");
    sono_input *s = geometry.input;
    size_t n = s->contents.format.n_channels;
    double *rows = NULL, *positions_m = NULL, *normals = NULL;
    bool are_tilted = false;
    SONO_TRY(sono_field_table(&rows, geometry,
                              (sono_table_shape){N_ROWS, n, INFINITY, "", SONO_REQUIRED}, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&positions_m, s, 3 * n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&normals, s, 3 * n, err));
    for (size_t e = 0; e < n; e++) {
        double azimuth_rad = rows[AZIMUTH * n + e], elevation_rad = rows[ELEVATION * n + e];
        if (!(fabs(azimuth_rad) <= 2.001 * SONO_PI && fabs(elevation_rad) <= 2.001 * SONO_PI))
            return sono_refuse(err, geometry.name, "need angles in radians, got %g and %g",
                               azimuth_rad, elevation_rad);
        sono_store_point(&positions_m[3 * e],
                         (sono_point){rows[X * n + e], rows[Y * n + e], rows[Z * n + e]});
        sono_store_point(&normals[3 * e], direction(azimuth_rad, elevation_rad));
        are_tilted |= azimuth_rad != 0 || elevation_rad != 0;
    }
    SONO_TRY(sono_put_probe(&u->medium.probe, geometry, positions_m, are_tilted ? normals : NULL, n,
                            err));
    if (sono_field_is_labelled(probe, "class", "uff.curvilinear_array"))
        SONO_TRY(sono_field_number(&u->radius_m, sono_field_in(probe, "radius"), err));
    return rows[WIDTH * n] > 0 ? sono_input_put_number(s, "probe.width_m", rows[WIDTH * n], err)
                               : SONO_OK;
}

/* A lone wave is the sequence itself. */
static sono_field find_wave(sono_field sequence, size_t index)
{
    char name[32];
    snprintf(name, sizeof name, "sequence_%04zu", index + 1);
    sono_field listed = sono_field_in(sequence, name);
    return index || sono_field_exists(listed) ? listed : sequence;
}

/* A source that lies on an element is that element, unless others are said to send. */
static void find_element(wave *w, double *amplitudes, bool is_stated, const sono_probe *probe)
{
    sono_transmit *t = &w->transmit;
    size_t n_firing = 0;
    for (size_t e = 0; is_stated && e < probe->n_elements; e++)
        n_firing += amplitudes[e] != 0;
    for (size_t e = 0; e < probe->n_elements && n_firing <= 1; e++)
        if (sono_distance(probe->positions_m[e], t->source_m) < rounding_m && amplitudes[e] != 0) {
            w->kind = SONO_WAVE_SINGLE_ELEMENT;
            t->element = e;
            t->source_m = probe->positions_m[e];
        }
    for (size_t e = 0; w->kind == SONO_WAVE_SINGLE_ELEMENT && e < probe->n_elements; e++)
        amplitudes[e] = e == t->element ? amplitudes[e] : 0;
}

static void place_source(wave *w, const sono_acquisition *medium, double distance_m)
{
    sono_transmit *t = &w->transmit;
    w->kind = SONO_WAVE_POINT;
    t->source_m = sono_step((sono_point){0, 0, 0}, distance_m, sono_transmit_direction(t));
    t->front = t->source_m.z > rounding_m ? SONO_LEG_FOCUSED : SONO_LEG_DIVERGING;
    t->passage_s = (sono_uff_is_behind(t->source_m) ? -fabs(distance_m) : distance_m) /
                   sono_transmit_speed(t, medium);
}

static sono_status read_source(wave *w, const uff *u, sono_field field, bool is_plane,
                               sono_error *err)
{
    const double furthest_m = 5;
    sono_field source = sono_field_in(field, "source");
    sono_field distance = sono_field_in(source, "distance");
    sono_transmit *t = &w->transmit;
    double distance_m = INFINITY;
    if (!sono_field_exists(source))
        return sono_refuse(err, source.name, "missing");
    if (!is_plane)
        SONO_TRY(sono_field_scalar(&distance_m, distance, INFINITY, "", SONO_REQUIRED, err));
    double steepest_rad = isinf(distance_m) ? SONO_PI / 2 : 2.001 * SONO_PI;
    SONO_TRY(sono_field_scalar(&t->steer_rad, sono_field_in(source, "azimuth"), steepest_rad,
                               "radians", SONO_REQUIRED, err));
    SONO_TRY(sono_field_scalar(&t->elevation_rad, sono_field_in(source, "elevation"), steepest_rad,
                               "radians", SONO_OPTIONAL, err));
    w->kind = SONO_WAVE_PLANE;
    t->front = SONO_LEG_PLANE;
    if (isinf(distance_m))
        return SONO_OK;
    if (!(fabs(distance_m) <= furthest_m))
        return sono_refuse(err, distance.name, "need metres, at most %g or infinite, got %g",
                           furthest_m, distance_m);
    place_source(w, &u->medium, distance_m);
    return SONO_OK;
}

/* USTB times a wave's way to a pixel by the wave's own speed, and the echo's by the data's. */
static sono_status read_speed(wave *w, const uff *u, sono_field field, sono_error *err)
{
    double speed_m_per_s;
    SONO_TRY(sono_field_number(&speed_m_per_s, field, err));
    if (u->stated_m_per_s != u->medium.sound_speed_m_per_s ||
        !(fabs(speed_m_per_s / u->stated_m_per_s - 1) > 1e-6))
        return SONO_OK;
    if (!(speed_m_per_s >= 50 && speed_m_per_s <= 25000))
        return sono_refuse(err, field.name, "need metres a second, got %g", speed_m_per_s);
    w->transmit.sound_speed_m_per_s = speed_m_per_s;
    return SONO_OK;
}

static sono_status read_wave(uff *u, sono_field field, size_t index, sono_error *err)
{
    sono_field front = sono_field_in(field, "wavefront");
    wave *w = &u->waves[index];
    double wavefront, *amplitudes = u->amplitudes + index * u->medium.probe.n_elements;
    SONO_TRY(sono_field_scalar(&w->delay_s, sono_field_in(field, "delay"), SONO_LONGEST_TIME_S,
                               "seconds", SONO_OPTIONAL, err));
    SONO_TRY(sono_field_number(&wavefront, front, err));
    if (wavefront == WAVEFRONT_PHOTOACOUSTIC) {
        w->kind = SONO_WAVE_NONE;
        return SONO_OK;
    }
    if (wavefront != WAVEFRONT_PLANE && wavefront != WAVEFRONT_SPHERICAL && !isnan(wavefront))
        return sono_refuse(err, front.name,
                           "need 0 (plane), 1 (spherical) or 2 (photoacoustic), got %g", wavefront);
    SONO_TRY(read_speed(w, u, sono_field_in(field, "sound_speed"), err));
    SONO_TRY(read_source(w, u, field, wavefront == WAVEFRONT_PLANE, err));
    bool is_spherical = w->kind == SONO_WAVE_POINT, is_stated = false;
    sono_uff_sender sender = {&u->medium.probe, u->radius_m,
                              is_spherical ? &w->transmit.source_m : NULL};
    SONO_TRY(sono_uff_read_apodization(amplitudes, &is_stated, sono_field_in(field, "apodization"),
                                       &sender, err));
    if (is_spherical)
        find_element(w, amplitudes, is_stated, &u->medium.probe);
    return SONO_OK;
}

/* Until 2023, USTB took a source within 1 mm behind z = 0 for a focus. */
static bool is_just_behind(const wave *w)
{
    return w->transmit.passage_s < 0 && w->transmit.source_m.z >= -1e-3;
}

/* How far apart the records start after their firings, under the present rule or the older one. */
static double spread_of_starts_s(const uff *u, bool as_before)
{
    double first_s = INFINITY, last_s = -INFINITY;
    for (const wave *w = u->waves; w < u->waves + u->n_waves; w++) {
        double start_s =
            w->delay_s - (as_before && is_just_behind(w) ? -1 : 1) * w->transmit.passage_s;
        first_s = fmin(first_s, start_s);
        last_s = fmax(last_s, start_s);
    }
    return last_s - first_s;
}

/* Our own recordings say when they follow the present rule. For others, a scanner starts each
 * record at the same time after the firing, so the older rule was meant if only it makes them do
 * so. */
static bool follows_older_rule(const uff *u, sono_field data)
{
    char *version = sono_store_attribute(data.input->store, "/", SONO_NAME_VERSION);
    bool is_ours = version;
    free(version);
    if (is_ours)
        return !sono_field_is_labelled(data, SONO_UFF_RULE_NAME, SONO_UFF_RULE);
    return sono_is_same_time(data.input, spread_of_starts_s(u, true), 0) &&
           !sono_is_same_time(data.input, spread_of_starts_s(u, false), 0);
}

static sono_status settle_sources_just_behind(uff *u, sono_field data, sono_error *err)
{
    size_t n = 0;
    if (!follows_older_rule(u, data))
        return SONO_OK;
    for (wave *w = u->waves; w < u->waves + u->n_waves; w++)
        if (is_just_behind(w)) {
            w->transmit.passage_s *= -1;
            n++;
        }
    return n ? sono_input_note(
                   data.input, err,
                   "%zu sources just behind z = 0 are timed as foci, as in USTB before 2023", n)
             : SONO_OK;
}

static sono_status read_sequence(uff *u, sono_field sequence, sono_error *err)
{
    sono_input *s = sequence.input;
    size_t n = s->contents.format.n_transmits;
    while (sono_field_exists(find_wave(sequence, u->n_waves)))
        u->n_waves++;
    if (!u->n_waves)
        return sono_refuse(err, sequence.name, "missing");
    if (u->n_waves != n)
        return sono_refuse(err, sequence.name, "has %zu waves, but the data has %zu", u->n_waves,
                           n);
    SONO_TRY(SONO_INPUT_SCRATCH(&u->waves, s, n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&u->amplitudes, s, n * u->medium.probe.n_elements, err));
    for (size_t i = 0; i < n; i++)
        SONO_TRY(read_wave(u, find_wave(sequence, i), i, err));
    return SONO_OK;
}

static sono_shot describe_shot(const uff *u, size_t index, double step_s)
{
    const wave *w = &u->waves[index];
    const sono_transmit *t = &w->transmit;
    size_t n = u->medium.probe.n_elements;
    const double *amplitudes = u->amplitudes + index * n;
    sono_shot shot = {.kind = w->kind == SONO_WAVE_NONE, .time_s = (double)index * step_s};
    shot.shape = SONO_DIGEST(shot.kind, w->kind, t->steer_rad, t->elevation_rad, t->passage_s,
                             w->delay_s, t->sound_speed_m_per_s);
    for (size_t e = 0; e < n; e++)
        shot.shape = sono_digest_key(shot.shape, amplitudes[e] != 0);
    shot.wave = sono_digest(shot.shape, amplitudes, n);
    return shot;
}

/* Keeps the waves of one frame of the subsequence that was asked for. */
static sono_status choose_waves(uff *u, sono_field repetition, sono_axis_order order,
                                sono_error *err)
{
    sono_input *s = repetition.input;
    size_t n_elements = u->medium.probe.n_elements;
    sono_shot *shots = NULL;
    sono_subsequence chosen;
    double pulses_hz;
    SONO_TRY(sono_field_number(&pulses_hz, repetition, err));
    double step_s = pulses_hz > 0 && isfinite(pulses_hz) ? 1 / pulses_hz : NAN;
    SONO_TRY(SONO_INPUT_SCRATCH(&shots, s, u->n_waves, err));
    for (size_t i = 0; i < u->n_waves; i++)
        shots[i] = describe_shot(u, i, step_s);
    SONO_TRY(sono_subsequence_choose(&chosen, s, shots, u->n_waves, err));
    SONO_TRY(sono_regroup(&u->frames, s, order, &chosen, err));
    sono_firing_times times = {repetition, NULL, step_s, step_s * (double)u->n_waves};
    if (!isnan(step_s))
        SONO_TRY(sono_regroup_time(&u->frames, &chosen, times, err));
    sono_regroup_rows(u->waves, sizeof *u->waves, &chosen);
    sono_regroup_rows(u->amplitudes, n_elements * sizeof *u->amplitudes, &chosen);
    u->n_waves = chosen.n_transmits;
    SONO_TRY(SONO_INPUT_SCRATCH(&u->apertures, s, u->n_waves * n_elements, err));
    for (size_t i = 0; i < u->n_waves * n_elements; i++) {
        u->waves[i / n_elements].transmit.delays_s = u->apertures + i / n_elements * n_elements;
        u->apertures[i] = u->amplitudes[i] == 0 ? NAN : 0;
    }
    return SONO_OK;
}

/* For single elements and for a mixture: each wave as the times when it crosses the elements. */
static sono_status put_firings(uff *u, sono_input *s, sono_error *err)
{
    const sono_probe *probe = &u->medium.probe;
    for (wave *w = u->waves; w < u->waves + u->n_waves; w++) {
        sono_transmit *t = &w->transmit;
        for (size_t e = 0; e < probe->n_elements; e++)
            t->delays_s[e] += t->passage_s + sono_front_travel_m(t, probe->positions_m[e]) /
                                                 sono_transmit_speed(t, &u->medium);
    }
    return sono_put_firings(
        s, (sono_firings){u->n_waves, probe->n_elements, u->apertures, u->t0_s, u->amplitudes},
        err);
}

static sono_status put_planes(const uff *u, sono_input *s, sono_error *err)
{
    size_t n = u->n_waves;
    double *angles_rad = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&angles_rad, s, 2 * n, err));
    for (size_t i = 0; i < n; i++) {
        angles_rad[i] = u->waves[i].transmit.steer_rad;
        angles_rad[n + i] = u->waves[i].transmit.elevation_rad;
    }
    SONO_TRY(sono_input_put(s, "transmits.type", cJSON_CreateString("plane"), err));
    SONO_TRY(sono_put_list(s, "transmits.steer_rad", angles_rad, n, err));
    return sono_put_list(s, "transmits.elevation_rad", angles_rad + n, n, err);
}

/* We tell a focus from a source by the elements that send, and UFF by its z alone. */
static sono_status put_points(uff *u, sono_input *s, sono_error *err)
{
    double *sources_m = NULL;
    bool differ = false;
    SONO_TRY(SONO_INPUT_SCRATCH(&sources_m, s, 3 * u->n_waves, err));
    u->medium.wave = SONO_WAVE_POINT;
    for (size_t i = 0; i < u->n_waves; i++) {
        sono_transmit ours = u->waves[i].transmit;
        sono_front_settle(&ours, &u->medium, false);
        sono_store_point(&sources_m[3 * i], ours.source_m);
        u->t0_s[i] += ours.passage_s - u->waves[i].transmit.passage_s;
        differ |= !sono_is_same_time(s, ours.passage_s, u->waves[i].transmit.passage_s);
    }
    if (differ)
        SONO_TRY(sono_input_note(s, err,
                                 "UFF puts a source near z = 0 on the other side of the probe, "
                                 "which moves t0_s to %s s",
                                 sono_describe_span(u->t0_s, u->n_waves).text));
    SONO_TRY(sono_input_put(s, "transmits.type", cJSON_CreateString("point"), err));
    return sono_put_table(s, "transmits.source_m", sources_m, u->n_waves, 3, err);
}

static sono_status put_apodization(const uff *u, sono_input *s, sono_error *err)
{
    size_t n_elements = u->medium.probe.n_elements;
    for (size_t i = 0; i < u->n_waves * n_elements; i++)
        if (u->amplitudes[i] != 1)
            return sono_put_table(s, "transmits.apodization", u->amplitudes, u->n_waves, n_elements,
                                  err);
    return SONO_OK;
}

static sono_status put_speeds(const uff *u, sono_input *s, sono_error *err)
{
    double *speeds = NULL;
    bool differ = false;
    SONO_TRY(SONO_INPUT_SCRATCH(&speeds, s, u->n_waves, err));
    for (size_t i = 0; i < u->n_waves; i++) {
        speeds[i] = sono_transmit_speed(&u->waves[i].transmit, &u->medium);
        differ |= speeds[i] != u->medium.sound_speed_m_per_s;
    }
    if (!differ)
        return SONO_OK;
    SONO_TRY(sono_put_list(s, "transmits.sound_speed_m_per_s", speeds, u->n_waves, err));
    return sono_input_note(s, err,
                           "as in USTB, the waves go out at their own sound_speed of %s m/s, and "
                           "the echoes come back at the data's",
                           sono_describe_span(speeds, u->n_waves).text);
}

static sono_status put_transmits(uff *u, sono_input *s, double initial_s, sono_error *err)
{
    sono_wave kind = u->waves[0].kind;
    double *delays_s = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&delays_s, s, u->n_waves, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&u->t0_s, s, u->n_waves, err));
    for (size_t i = 0; i < u->n_waves; i++) {
        kind = u->waves[i].kind == kind ? kind : SONO_WAVE_DELAYS;
        delays_s[i] = u->waves[i].delay_s;
        u->t0_s[i] = initial_s + delays_s[i];
    }
    SONO_TRY(sono_input_note(s, err,
                             "t0_s = %g s (initial_time) + %s s (each wave's delay), which count "
                             "from the wave crossing the origin; the file states no pulse delay",
                             initial_s, sono_describe_span(delays_s, u->n_waves).text));
    if (kind == SONO_WAVE_SINGLE_ELEMENT || kind == SONO_WAVE_DELAYS)
        return put_firings(u, s, err);
    if (kind == SONO_WAVE_NONE) {
        SONO_TRY(sono_input_put(s, "transmits.type", cJSON_CreateString("none"), err));
    } else {
        SONO_TRY(kind == SONO_WAVE_PLANE ? put_planes(u, s, err) : put_points(u, s, err));
        SONO_TRY(put_apodization(u, s, err));
    }
    return sono_put_start_times(s, u->t0_s, u->n_waves, err);
}

/* UFF's mixer stands at initial_time at the first sample. Unless that is 0 or the flight time,
 * an acquisition cannot say so, and the samples are turned instead. */
static sono_status put_phase(uff *u, sono_input *s, double mixer_hz, double initial_s,
                             sono_error *err)
{
    bool is_flight_time = true;
    for (size_t i = 0; i < u->n_waves; i++)
        is_flight_time &= sono_is_same_time(s, u->t0_s[i], initial_s);
    SONO_TRY(sono_input_put(s, "iq_phase_zero",
                            cJSON_CreateString(is_flight_time ? "flight_time" : "first_sample"),
                            err));
    if (is_flight_time || initial_s == 0)
        return SONO_OK;
    double phase_rad = remainder(2 * SONO_PI * mixer_hz * initial_s, 2 * SONO_PI);
    if (fabs(phase_rad) < 1e-4)
        return SONO_OK;
    sono_correction_turn(&u->frames.correction, s, phase_rad);
    return sono_input_note(s, err, "IQ is turned by %g rad, to count its phase from sample 0",
                           phase_rad);
}

static sono_status put_rates(uff *u, sono_field data, double mixer_hz, sono_error *err)
{
    sono_field centre = sono_field_in(data, "pulse/center_frequency");
    double rate_hz, centre_hz;
    SONO_TRY(sono_field_put(&rate_hz, "sample_rate_hz", sono_field_in(data, "sampling_frequency"),
                            SONO_REQUIRED, err));
    SONO_TRY(sono_field_put(&u->medium.sound_speed_m_per_s, "sound_speed_m_per_s",
                            sono_field_in(data, "sound_speed"), SONO_REQUIRED, err));
    SONO_TRY(sono_field_number(&u->stated_m_per_s, sono_field_in(data, "sound_speed"), err));
    SONO_TRY(sono_field_number(&centre_hz, centre, err));
    centre_hz = centre_hz > 0 ? centre_hz : mixer_hz;
    SONO_TRY(sono_field_state(&centre_hz, "center_frequency_hz", centre, SONO_OPTIONAL, err));
    if (isnan(centre_hz))
        SONO_TRY(sono_input_note(
            data.input, err, "%s is absent: give acquisition.center_frequency_hz", centre.name));
    return SONO_OK;
}

static sono_status open_uff(sono_input *s, sono_error *err)
{
    const sono_axis_order order = {
        4, {SONO_AXIS_FRAME, SONO_AXIS_TRANSMIT, SONO_AXIS_CHANNEL, SONO_AXIS_SAMPLE}};
    uff *u = s->state;
    sono_field data = sono_field_choose(s, is_channel_data, "sets of channel data");
    sono_field samples = sono_field_in(data, "data");
    double mixer_hz, initial_s;
    if (is_version_0(data))
        return sono_refuse(err, sono_field_in(data, "unique_waves").name,
                           "this is UFF v0.3, another layout than USTB's, and it is not read; give "
                           "variable, axes and acquisition to read its samples");
    SONO_TRY(sono_field_open_signal(&mixer_hz, samples, sono_field_in(data, "modulation_frequency"),
                                    err));
    SONO_TRY(sono_field_use_samples(samples, order, err));
    SONO_TRY(put_rates(u, data, mixer_hz, err));
    SONO_TRY(put_probe(u, sono_field_in(data, "probe"), err));
    SONO_TRY(sono_field_scalar(&initial_s, sono_field_in(data, "initial_time"), SONO_LONGEST_TIME_S,
                               "seconds", SONO_REQUIRED, err));
    SONO_TRY(read_sequence(u, sono_field_in(data, "sequence"), err));
    SONO_TRY(choose_waves(u, sono_field_in(data, "PRF"), order, err));
    SONO_TRY(settle_sources_just_behind(u, data, err));
    SONO_TRY(put_transmits(u, s, initial_s, err));
    SONO_TRY(put_speeds(u, s, err));
    return mixer_hz > 0 ? put_phase(u, s, mixer_hz, initial_s, err) : SONO_OK;
}

static sono_status read_uff(sono_input *s, const sono_frame_order *order, sono_error *err)
{
    return sono_regrouped_read(&((uff *)s->state)->frames, s, order, err);
}

static void release(sono_input *input)
{
    uff *u = input->state;
    sono_probe_destroy(&u->medium.probe);
    sono_regrouped_free(&u->frames);
}

const sono_file_format sono_file_uff = {
    .name = "UFF",
    .takes = SONO_TAKES_VARIABLE | SONO_TAKES_SUBSEQUENCES,
    .state_bytes = sizeof(uff),
    .recognise = recognise,
    .open = open_uff,
    .read = read_uff,
    .release = release,
};
