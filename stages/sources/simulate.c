/* simulate: the echoes of point scatterers, each a Gaussian pulse that peaks at its flight time. */
#include <complex.h>
#include <stdlib.h>
#include <string.h>

#include "base/free_bytes.h"
#include "base/os/clock.h"
#include "kernels/eikonal/map_legs.h"
#include "model/keys.h"
#include "model/refraction/refraction.h"
#include "model/refraction/views.h"
#include "model/refraction/wedge.h"
#include "model/transmits/firing.h"
#include "stages/list.h"
#include "stages/map_keys.h"
#include "stages/sources/cloud.h"
#include "stages/sources/draw.h"
#include "stages/sources/source.h"
#include "stages/sources/vessel.h"

typedef struct {
    const cJSON *amplitude_m;
    double frequency_hz;
} motion_keys;

/* With layers, the rays to the scatterers are solved whenever those have moved. */
typedef struct {
    sono_legs legs;
    sono_layers layers;
    sono_refraction *refraction;
    void *rays;
} path_legs;

typedef struct {
    const cJSON *acquisition, *scatterers, *clouds, *vessels, *motion, *layers, *views,
        *sound_speed_map;
    size_t n_samples, n_frames, seed;
    int dtype;
    double fractional_bandwidth, noise_rms, rate_hz;

    sono_acquisition *parsed;
    const sono_format *format;
    sono_scatterer *points;
    size_t n_points;
    sono_vessels trees;
    sono_point sway_m; /* the amplitude of the motion */
    double sway_hz;

    /* The points and then the vessels' bubbles, in the frames that are being made. */
    size_t n_placed;
    sono_point *placed_m;
    double *amplitudes;
    bool moves, is_placed;

    double *firings_s; /* [transmit][element], if any transmit is a code */
    double *scratch;   /* [worker][sample][2] */
    sono_frames *frames;
    uint64_t position; /* of the first of them */
    size_t first_item; /* the first trace among theirs that is being made */

    sono_layers media;
    sono_view_list echoes; /* the ways by which they come */
    path_legs paths[SONO_N_PATHS];
    sono_speed_map map;
    sono_map_legs *map_legs;
} simulate;

typedef struct {
    const cJSON *position_m, *velocity_m_per_s, *end_m;
    size_t n_points;
    double amplitude;
} scatterer_keys;

static const sono_option scatterer_options[] = {
    {SONO_OPTION(scatterer_keys, position_m), .required = true, .json_types = "array",
     .help = "[x, y, z] in frame 0"},
    {SONO_OPTION(scatterer_keys, end_m), .json_types = "array",
     .help = "[x, y, z]: it is a line of points up to here, such as a crack or a surface"},
    {SONO_OPTION(scatterer_keys, n_points), .min = 2, .max = 1e5,
     .help = "the points on that line. It is a mirror if they lie under half a wavelength apart"},
    {SONO_OPTION(scatterer_keys, amplitude), .def = 1, .min = -1e20, .max = 1e20,
     .help = "the envelope of its echo on every trace"},
    {SONO_OPTION(scatterer_keys, velocity_m_per_s), .json_types = "array",
     .help = "[x, y, z]; needs acquisition.frame_rate_hz"},
    {0},
};

static const sono_option motion_options[] = {
    {SONO_OPTION(motion_keys, amplitude_m), .required = true, .json_types = "array",
     .help = "[x, y, z]: the shift is this times sin(2 pi frequency_hz t)"},
    {SONO_OPTION(motion_keys, frequency_hz), .required = true, .max = 1e9,
     .help = "how often it repeats, as with breathing or a heartbeat"},
    {0},
};

static const sono_option options[] = {
    {SONO_ACQUISITION_OPTION(simulate), .required = true, .help = "the scan to simulate"},
    {SONO_OPTION(simulate, n_samples), .required = true, .min = 1, .max = SONO_MAX_SAMPLES,
     .help = "the samples in a trace"},
    {SONO_OPTION(simulate, n_frames), .def = 1, .max = 1e15, .help = "the frames to make"},
    {SONO_OPTION(simulate, scatterers), .json_types = "array", .members = scatterer_options,
     .help = "the points that echo; required unless there are clouds or vessels"},
    {SONO_OPTION(simulate, clouds), .json_types = "array", .members = sono_cloud_options,
     .help = "strips of random scatterers, such as tissue and vessels"},
    {SONO_OPTION(simulate, vessels), .json_types = "array", .members = sono_vessel_options,
     .help = "branching vessels that carry microbubbles; they need acquisition.frame_rate_hz"},
    {SONO_OPTION(simulate, motion), .json_types = "object", .members = motion_options,
     .help = "the tissue's motion: everything that echoes moves to and fro together"},
    {SONO_OPTION(simulate, noise_rms), .max = 1e20,
     .help = "the level of the white Gaussian noise in each sample, where an echo's envelope is "
             "its scatterer's amplitude"},
    {SONO_OPTION(simulate, seed), .max = 1e15,
     .help = "the random seed of the noise, the vessels and their bubbles\n"
             "With one seed, a frame is the same whichever process makes it. Clouds are the same "
             "on every run."},
    {SONO_OPTION(simulate, layers), .json_types = "array", .members = sono_layer_options,
     .help =
         "the media from the probe down, as for beamform; interfaces bend rays and give no echo"},
    {SONO_OPTION(simulate, views), .json_types = "array string",
     .help = "as for beamform: what lies in the last layer echoes along each of these and its "
             "reverse, all equally strongly; default L-L"},
    {SONO_OPTION(simulate, sound_speed_map), .json_types = "object",
     .members = sono_speed_map_options,
     .help = "instead of layers: any medium, as for beamform, for scatterers that do not move"},
    {SONO_OPTION(simulate, dtype), .def = -1, .choices = sono_dtype_names,
     .help =
         "default float32, or complex64 with a demodulation frequency; integers round and clip"},
    {SONO_OPTION(simulate, fractional_bandwidth), .def = 0.6, .min = 0.01, .max = 1,
     .help = "the pulse's bandwidth at -6 dB, over the centre frequency"},
    {SONO_RATE_OPTION(simulate)},
    {0},
};

static sono_status read_scatterer(simulate *s, const cJSON *json, sono_error *err)
{
    scatterer_keys k;
    sono_scatterer first = {0};
    double end_m[3];
    SONO_TRY(sono_options_parse(&k, scatterer_options, NULL, json, "", err));
    if (!k.end_m != !k.n_points)
        return sono_refuse(err, k.end_m ? "n_points" : "end_m",
                           "missing (a line needs end_m and n_points)");
    first.amplitude = k.amplitude;
    SONO_TRY(sono_json_numbers(first.position_m, 3, k.position_m, SONO_MAX_DISTANCE_M, "position_m",
                               err));
    SONO_TRY(sono_json_numbers(end_m, 3, k.end_m ? k.end_m : k.position_m, SONO_MAX_DISTANCE_M,
                               "end_m", err));
    SONO_TRY(
        sono_scatterer_read_velocity(first.velocity_m_per_s, k.velocity_m_per_s, s->parsed, err));
    for (size_t i = 0; i < SONO_MAX(k.n_points, 1); i++) {
        sono_scatterer *point = &s->points[s->n_points++];
        *point = first;
        for (size_t axis = 0; i && axis < 3; axis++)
            point->position_m[axis] +=
                (end_m[axis] - first.position_m[axis]) * (double)i / (double)(k.n_points - 1);
    }
    return SONO_OK;
}

/* At least as many as read_scatterer makes of them. */
static size_t count_points(const cJSON *scatterers)
{
    size_t n = 1;
    for (const cJSON *json = scatterers ? scatterers->child : NULL; json; json = json->next)
        n += (size_t)fmin(fmax(cJSON_GetNumberValue(sono_json_get(json, "n_points")), 1), 1e5);
    return n;
}

static sono_status read_scatterers(simulate *s, sono_error *err)
{
    if (!s->scatterers && !s->clouds && !s->vessels)
        return sono_refuse(err, "scatterers",
                           "missing (the points that echo); give them, or clouds or vessels");
    const size_t n = count_points(s->scatterers);
    SONO_TRY(sono_host_check_free_bytes(n, sizeof *s->points, "scatterers", "points", err));
    s->points = calloc(n, sizeof *s->points);
    if (!s->points)
        return sono_fail_memory(err);
    size_t i = 0;
    for (const cJSON *json = s->scatterers ? s->scatterers->child : NULL; json;
         json = json->next, i++)
        if (read_scatterer(s, json, err) != SONO_OK) {
            sono_error_prefix(err, "scatterers[%zu]", i);
            return err->status;
        }
    return sono_clouds_read(&s->points, &s->n_points, s->clouds, s->parsed, err);
}

static sono_status read_motion(simulate *s, sono_error *err)
{
    motion_keys k;
    if (!s->motion)
        return SONO_OK;
    if (isnan(s->parsed->frame_rate_hz))
        return sono_refuse(err, "motion", "needs acquisition.frame_rate_hz");
    SONO_TRY(sono_options_parse(&k, motion_options, NULL, s->motion, "motion.", err));
    s->sway_hz = k.frequency_hz;
    return sono_point_parse(&s->sway_m, k.amplitude_m, SONO_MAX_DISTANCE_M, "motion.amplitude_m",
                            err);
}

/* An element's gain is a correction for beamform to make, so it changes no echo. */
static sono_status make_path(simulate *s, sono_path path, double least_y_m, double most_y_m,
                             sono_error *err)
{
    const sono_acquisition *a = s->parsed;
    path_legs *own = &s->paths[path];
    SONO_TRY(sono_legs_create(&own->legs, a, &(sono_aperture){0}, err));
    for (size_t e = 0; e < a->probe.n_elements; e++)
        own->legs.receive[e].gain = 1;
    for (size_t t = 0; t < a->n_transmits; t++)
        own->legs.transmit[t].gain = a->transmits[t].polarity == SONO_POLARITY_NEGATIVE ? -1 : 1;
    if (sono_speed_map_is_given(s->sound_speed_map))
        return SONO_OK;
    if (s->media.count)
        own->layers = sono_path_layers(&s->media, path);
    return sono_refraction_create(&own->refraction, &own->legs, &own->layers, a, least_y_m,
                                  most_y_m, err);
}

static sono_status make_legs(simulate *s, sono_error *err)
{
    const sono_acquisition *a = s->parsed;
    if (sono_acquisition_find_mixed_signs(a) < a->n_transmits)
        SONO_TRY(sono_firing_times_create(&s->firings_s, a, err));
    double least_y_m = s->trees.box_m.low_m.y, most_y_m = s->trees.box_m.high_m.y;
    s->moves = s->vessels || s->motion;
    for (const sono_scatterer *p = s->points; p < s->points + s->n_points; p++) {
        const double *v = p->velocity_m_per_s;
        least_y_m =
            fmin(least_y_m, v[1] < 0 ? -INFINITY : p->position_m[1] + fmin(p->path_m[1], 0));
        most_y_m = fmax(most_y_m, v[1] > 0 ? INFINITY : p->position_m[1] + fmax(p->path_m[1], 0));
        s->moves |= v[0] != 0 || v[1] != 0 || v[2] != 0 || p->laps_per_s != 0;
    }
    SONO_TRY(s->views ? sono_layers_choose_part(&s->media, s->layers, a, err)
                      : sono_layers_choose(&s->media, s->layers, a, err));
    if (s->media.has_auto)
        return sono_refuse(err, "layers",
                           "only beamform can find a bottom_m; give its depth or points");
    SONO_TRY(sono_view_list_parse(&s->echoes, s->views, &s->media, err));
    SONO_TRY(sono_view_list_check_wave(&s->echoes, a->wave, s->views, err));
    sono_view_list_add_reverses(&s->echoes);
    for (sono_path path = 0; path < SONO_N_PATHS; path++)
        if (path == SONO_PATH_L || sono_view_list_uses(&s->echoes, path))
            SONO_TRY(make_path(s, path, least_y_m - fabs(s->sway_m.y), most_y_m + fabs(s->sway_m.y),
                               err));
    return SONO_OK;
}

static sono_status map_legs(simulate *s, sono_stage *stage, sono_error *err)
{
    if (!sono_speed_map_is_given(s->sound_speed_map))
        return SONO_OK;
    if (s->moves || sono_json_length(s->layers) || s->views)
        return sono_refuse(err, "sound_speed_map",
                           "takes no layers, no views, and nothing that moves");
    SONO_TRY(sono_speed_map_load(&s->map, stage, s->sound_speed_map, err));
    sono_box box = sono_box_empty();
    for (size_t i = 0; i < s->n_points; i++)
        sono_box_add(&box, sono_scatterer_at(&s->points[i], 0));
    if (s->n_points && (sono_speed_map_check_covers(&s->map, &box, "the scatterers", err) ||
                        sono_map_legs_create(&s->map_legs, &s->paths[SONO_PATH_L].legs, &s->map,
                                             s->parsed, &box, err)))
        return sono_speed_map_blame(s->sound_speed_map, err);
    return SONO_OK;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    simulate *s = state;
    (void)in;
    sono_dtype dtype =
        sono_json_get(s->acquisition, "demodulation_frequency_hz") ? SONO_C64 : SONO_F32;
    if (s->dtype >= 0)
        sono_dtype_from_name(&dtype, sono_dtype_names[s->dtype]);
    SONO_TRY(sono_acquisition_create(&s->parsed, s->acquisition, 0, 0, sono_dtype_is_complex(dtype),
                                     err));
    const sono_acquisition *a = s->parsed;
    SONO_TRY(sono_acquisition_need_geometry(a, err));
    SONO_TRY(sono_acquisition_need_frequency(a, err));
    size_t n_rows = a->has_pairs ? 1 : a->n_transmits;
    SONO_TRY(sono_format_of_channels(out, dtype, n_rows, a->n_traces / n_rows, s->n_samples, err));
    out->acquisition = a;
    s->format = out;
    sono_stage_describe_source(stage, &(sono_source_traits){.n_frames = s->n_frames,
                                                            .takes_turns = true,
                                                            .rate_hz = s->rate_hz,
                                                            .n_positions = s->n_frames});
    SONO_TRY(read_scatterers(s, err));
    SONO_TRY(sono_vessels_create(&s->trees, s->vessels, s->seed, a, err));
    SONO_TRY(read_motion(s, err));
    s->n_placed = s->n_points + s->trees.n_bubbles;
    sono_stage_declare_held(stage, s->n_points * sizeof *s->points);
    SONO_TRY(make_legs(s, err));
    return map_legs(s, stage, err);
}

static sono_status prepare(sono_stage *stage, void *state, sono_error *err)
{
    const simulate *s = state;
    (void)err;
    sono_stage_declare_memory(stage, SONO_HOST,
                              s->n_placed * (sizeof *s->placed_m + sizeof *s->amplitudes));
    for (const path_legs *p = s->paths; p < s->paths + SONO_N_PATHS; p++)
        if (p->refraction)
            sono_stage_declare_memory(stage, SONO_HOST,
                                      sono_refraction_table_bytes(p->refraction, s->n_placed) +
                                          sono_refraction_contour_bytes(p->refraction));
    if (s->map_legs)
        sono_stage_declare_memory(stage, SONO_HOST,
                                  sono_map_legs_table_bytes(s->map_legs) +
                                      sono_map_legs_scratch_bytes(s->map_legs));
    return SONO_OK;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    simulate *s = state;
    s->scratch =
        calloc(sono_threads_count(sono_stage_threads(stage)) * s->n_samples, 2 * sizeof(double));
    s->placed_m = calloc(1 + s->n_placed, sizeof *s->placed_m);
    s->amplitudes = calloc(1 + s->n_placed, sizeof *s->amplitudes);
    if (!s->scratch || !s->placed_m || !s->amplitudes)
        return sono_fail_memory(err);
    for (path_legs *p = s->paths; p < s->paths + SONO_N_PATHS; p++) {
        if (!p->refraction)
            continue;
        p->rays = malloc(1 + sono_refraction_table_bytes(p->refraction, s->n_placed));
        if (!p->rays)
            return sono_fail_memory(err);
        sono_refraction_use_tables(p->refraction, p->rays, s->n_placed);
        sono_refraction_lend(p->refraction, false, p->legs.transmit, s->parsed->n_transmits);
        sono_refraction_lend(p->refraction, false, p->legs.receive, s->parsed->probe.n_elements);
    }
    return s->map_legs ? sono_map_legs_need_host(s->map_legs, sono_stage_threads(stage), err)
                       : SONO_OK;
}

/* Adds the analytic pulse that peaks echo_s after the first sample, mixed down as the IQ is. */
static void add_echo(double *trace, const simulate *s, size_t transmit, double echo_s,
                     double amplitude)
{
    const sono_acquisition *a = s->parsed;
    double sigma_s =
        sqrt(2 * log(2)) / (SONO_PI * s->fractional_bandwidth * a->center_frequency_hz);
    double mixer_hz = sono_dtype_is_complex(s->format->dtype) ? a->demodulation_frequency_hz : 0;
    double mixer_zero_s = a->phase_from_flight_time ? -a->transmits[transmit].t0_s : 0;
    double first = fmax(0, ceil((echo_s - 6 * sigma_s) * a->sample_rate_hz));
    double end = fmin((double)s->n_samples, (echo_s + 6 * sigma_s) * a->sample_rate_hz);
    if (!(first < end))
        return;
    /* From one sample to the next the pulse is multiplied by a ratio, and the ratio by a constant.
     */
    double t_s = first / a->sample_rate_hz, late = (t_s - echo_s) / sigma_s;
    double step = 1 / (a->sample_rate_hz * sigma_s), shrink = exp(-step * step);
    double turns = a->center_frequency_hz * (t_s - echo_s) - mixer_hz * (t_s - mixer_zero_s);
    double turns_per_sample = (a->center_frequency_hz - mixer_hz) / a->sample_rate_hz;
    double complex pulse = amplitude * cexp(-0.5 * late * late + I * (2 * SONO_PI * turns));
    double complex ratio = cexp(-step * (late + 0.5 * step) + I * (2 * SONO_PI * turns_per_sample));
    for (size_t n = (size_t)first; (double)n < end; n++, pulse *= ratio, ratio *= shrink) {
        trace[2 * n] += creal(pulse);
        trace[2 * n + 1] += cimag(pulse);
    }
}

/* A code makes no front, so each of its elements sends a wave of its own. */
static void add_coded_echo(double *trace, const simulate *s, const sono_legs *out, size_t transmit,
                           sono_pixel at, sono_term back)
{
    size_t n = s->parsed->probe.n_elements;
    for (size_t e = 0; e < n; e++) {
        double amplitude = sono_acquisition_amplitude(s->parsed, transmit, e);
        if (amplitude == 0)
            continue;
        sono_term there = sono_leg_term(&out->receive[e], at);
        add_echo(trace, s, transmit, s->firings_s[transmit * n + e] + there.time_s + back.time_s,
                 amplitude * there.weight * back.weight);
    }
}

/* The Box-Muller method gives two Gaussian numbers at a time: a complex sample, or two real ones.
 */
static void add_noise(double *trace, const simulate *s, uint64_t key)
{
    const bool is_complex = sono_dtype_is_complex(s->format->dtype);
    for (size_t n = 0; n < s->n_samples; n += is_complex ? 1 : 2) {
        double radius = s->noise_rms * sqrt((is_complex ? -1 : -2) * log(sono_draw(key, 2 * n)));
        double angle_rad = 2 * SONO_PI * sono_draw(key, 2 * n + 1);
        trace[2 * n] += radius * cos(angle_rad);
        if (is_complex || n + 1 < s->n_samples)
            trace[2 * n + (is_complex ? 1 : 2)] += radius * sin(angle_rad);
    }
}

static void add_view(double *trace, const simulate *s, sono_pair pair, size_t point, sono_view view)
{
    const sono_legs *out = &s->paths[view.send].legs;
    const sono_pixel at = {s->placed_m[point], point};
    sono_term back = sono_leg_term(&s->paths[view.hear].legs.receive[pair.element], at);
    back.weight *= s->amplitudes[point];
    if (s->firings_s) {
        add_coded_echo(trace, s, out, pair.transmit, at, back);
        return;
    }
    const sono_term there = sono_leg_term(&out->transmit[pair.transmit], at);
    add_echo(trace, s, pair.transmit, there.time_s + back.time_s, there.weight * back.weight);
}

static void make_trace(void *context, size_t item, size_t worker)
{
    const simulate *s = context;
    const sono_acquisition *a = s->parsed;
    item += s->first_item;
    sono_pair pair = a->traces[item % a->n_traces];
    uint64_t position = s->position + item / a->n_traces;
    double *trace =
        memset(s->scratch + 2 * worker * s->n_samples, 0, 2 * s->n_samples * sizeof *trace);
    size_t n_points = pair.element == SONO_NO_ELEMENT ? 0 : s->n_placed;
    for (size_t i = 0; i < n_points; i++) {
        if (s->amplitudes[i] == 0)
            continue;
        /* What lies above the part echoes once. */
        const bool is_in_part =
            s->views && sono_layer_at(&s->media, s->placed_m[i]) + 1 >= s->media.count;
        for (size_t v = 0; v < (is_in_part ? s->echoes.count : 1); v++)
            add_view(trace, s, pair, i,
                     is_in_part ? s->echoes.list[v] : (sono_view){SONO_PATH_L, SONO_PATH_L});
    }
    if (s->noise_rms > 0)
        add_noise(trace, s,
                  sono_draw_key(sono_draw_key(~(uint64_t)s->seed, position), item % a->n_traces));
    size_t n_parts = sono_dtype_is_complex(s->format->dtype) ? 2 : 1;
    for (size_t n = 0; n < s->n_samples; n++)
        for (size_t part = 0; part < n_parts; part++)
            sono_dtype_store(s->frames->data, s->format->dtype,
                             (item * s->n_samples + n) * n_parts + part, trace[2 * n + part]);
}

static void place_scatterers(simulate *s, uint64_t position, sono_threads *threads)
{
    const double rate_hz = s->parsed->frame_rate_hz;
    const double time_s = isnan(rate_hz) ? 0 : (double)position / rate_hz;
    const double sway = sin(2 * SONO_PI * s->sway_hz * time_s);
    for (size_t i = 0; i < s->n_points; i++) {
        s->placed_m[i] = sono_scatterer_at(&s->points[i], time_s);
        s->amplitudes[i] = s->points[i].amplitude;
    }
    sono_vessels_place(s->placed_m + s->n_points, s->amplitudes + s->n_points, &s->trees, time_s);
    for (size_t i = 0; i < s->n_placed; i++)
        s->placed_m[i] = sono_step(s->placed_m[i], sway, s->sway_m);
    sono_grid points = {.kind = SONO_GRID_POINTS,
                        .x.count = s->n_placed,
                        .y.count = 1,
                        .z.count = 1,
                        .points_m.host = s->placed_m};
    for (const path_legs *p = s->paths; p < s->paths + SONO_N_PATHS; p++)
        if (p->refraction)
            sono_refraction_tabulate(p->refraction, &points, threads);
    s->is_placed = !s->moves;
}

static void make_frames(simulate *s, size_t n, sono_threads *threads)
{
    const size_t n_at_once = s->moves ? 1 : n;
    for (size_t f = 0; f < n; f += n_at_once) {
        if (!s->is_placed)
            place_scatterers(s, s->position + f, threads);
        s->first_item = f * s->parsed->n_traces;
        sono_threads_for(threads, n_at_once * s->parsed->n_traces, make_trace, s);
    }
}

static sono_status produce(sono_stage *stage, void *state, sono_error *err)
{
    simulate *s = state;
    bool warned = false;
    for (sono_turn turn; sono_stage_take_turn(&turn, stage);) {
        double begin_s = sono_now_s();
        size_t n = turn.frames->n_frames;
        s->frames = turn.frames;
        s->position = turn.position;
        for (size_t f = 0; f < n && !turn.repeats; f++)
            sono_source_stamp(&s->frames->stamps[f], s->format, turn.n_before + f);
        make_frames(s, n, sono_stage_threads(stage));
        sono_stage_count_busy(stage, begin_s, turn.n_before);
        SONO_TRY(sono_source_send_checked(stage, s->frames, &warned, err));
    }
    return SONO_OK;
}

static void release(void *state)
{
    simulate *s = state;
    sono_acquisition_destroy(&s->parsed);
    free(s->points);
    free(s->firings_s);
    free(s->scratch);
    for (path_legs *p = s->paths; p < s->paths + SONO_N_PATHS; p++) {
        sono_legs_destroy(&p->legs);
        sono_refraction_destroy(&p->refraction);
        free(p->rays);
    }
    sono_map_legs_destroy(&s->map_legs);
    sono_speed_map_destroy(&s->map);
    sono_layers_destroy(&s->media);
    sono_vessels_destroy(&s->trees);
    free(s->placed_m);
    free(s->amplitudes);
}

const sono_stage_class sono_stage_simulate = {
    .name = "simulate",
    .help = "Echoes of point scatterers, so that everything runs without a file",
    .state_bytes = sizeof(simulate),
    .options = options,
    .size_key = "shape",
    .role = SONO_SOURCE,
    .configure = configure,
    .prepare = prepare,
    .start = start,
    .produce = produce,
    .release = release,
};
