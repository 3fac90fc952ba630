/* The layout of MUST, the MATLAB UltraSound Toolbox: RF or IQ, [pulse][element][sample], beside a
 * struct `param`. Every pulse repeats one transmit, so each is a frame. */
#include <math.h>
#include <stdlib.h>

#include "formats/geometry.h"

typedef struct {
    double fs, fc, c, t0, pitch, width, n_elements, prf, passive; /* NAN where param lacks them */
    sono_numbers delays_s, apodization, radius_m;
    bool has_positions;
} must;

static const char way_out[] = "to describe the data yourself, give variable, axes and acquisition";

static const char *find_samples(sono_store *store)
{
    return sono_store_has(store, "RF") ? "RF" : sono_store_has(store, "IQ") ? "IQ" : NULL;
}

static bool recognise(sono_input *input)
{
    sono_store *store = input->store;
    return store && find_samples(store) &&
           (sono_store_has(store, "param.fs") || sono_store_has(store, "param.fc") ||
            sono_store_has(store, "param.pitch"));
}

static sono_status read_param(must *m, sono_store *store, sono_error *err)
{
    const struct {
        const char *name;
        double *value;
    } fields[] = {{"param.fs", &m->fs},
                  {"param.fc", &m->fc},
                  {"param.c", &m->c},
                  {"param.t0", &m->t0},
                  {"param.pitch", &m->pitch},
                  {"param.width", &m->width},
                  {"param.PRF", &m->prf},
                  {"param.Nelements", &m->n_elements},
                  {"param.passive", &m->passive}};
    for (size_t i = 0; i < SONO_COUNT(fields); i++)
        SONO_TRY(sono_store_number(fields[i].value, store, fields[i].name, err));
    SONO_TRY(sono_store_numbers(&m->radius_m, store, "param.radius", err));
    SONO_TRY(sono_store_numbers(&m->apodization, store, "param.TXapodization", err));
    return sono_store_numbers(&m->delays_s, store, "param.TXdelay", err);
}

static sono_status check_array(const must *m, sono_input *s, sono_error *err)
{
    size_t n = s->contents.format.n_channels;
    if (!isnan(m->n_elements) && m->n_elements != (double)n)
        return sono_refuse(err, "param.Nelements", "is %g, but the data has %zu channels",
                           m->n_elements, n);
    if (m->delays_s.count && m->delays_s.count != n)
        return sono_refuse(err, "param.TXdelay", "has %zu delays, but the data has %zu channels",
                           m->delays_s.count, n);
    if (m->apodization.count && m->apodization.count != n)
        return sono_refuse(err, "param.TXapodization",
                           "has %zu weights, but the data has %zu channels", m->apodization.count,
                           n);
    for (size_t e = 0; e < m->delays_s.count; e++)
        if (fabs(m->delays_s.values[e]) > SONO_LONGEST_TIME_S / 10)
            return sono_refuse(err, "param.TXdelay", "holds %g; is it in seconds?",
                               m->delays_s.values[e]);
    return SONO_OK;
}

/* MUST measures the pitch along the chord, and puts z = 0 through the two end elements. */
static sono_status put_curved_probe(const must *m, sono_input *s, sono_error *err)
{
    size_t n = s->contents.format.n_channels;
    double radius_m = m->radius_m.values[0], *positions_m = NULL, *normals = NULL;
    double step_rad = 2 * asin(m->pitch / (2 * radius_m)),
           half_rad = 0.5 * step_rad * (double)(n - 1);
    if (!(radius_m > 0 && radius_m <= 5 && half_rad <= SONO_PI / 2))
        return sono_refuse(err, "param.radius",
                           "%g m and a param.pitch of %g m make no convex array of at most a half "
                           "turn; %s",
                           radius_m, m->pitch, way_out);
    SONO_TRY(SONO_INPUT_SCRATCH(&positions_m, s, 3 * n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&normals, s, 3 * n, err));
    for (size_t e = 0; e < n; e++) {
        normals[3 * e] = sin((double)e * step_rad - half_rad);
        normals[3 * e + 2] = cos((double)e * step_rad - half_rad);
        positions_m[3 * e] = radius_m * normals[3 * e];
        positions_m[3 * e + 2] = radius_m * (normals[3 * e + 2] - cos(half_rad));
    }
    sono_input_mark_derived(s, "probe.positions_m");
    sono_input_mark_derived(s, "probe.normals");
    SONO_TRY(sono_put_probe(NULL, sono_field_at(s, "param.radius"), positions_m, normals, n, err));
    return sono_input_note(s, err,
                           "as in MUST, z = 0 runs through the end elements, so the centre of "
                           "curvature is at z = %g m",
                           -radius_m * cos(half_rad));
}

static sono_status put_listed_probe(sono_input *s, sono_error *err)
{
    sono_field field = sono_field_at(s, "param.elements");
    size_t n = s->contents.format.n_channels;
    sono_numbers all;
    double *listed_m = NULL, *positions_m = NULL;
    SONO_TRY(sono_field_numbers(&all, field, err));
    size_t n_columns = all.count == n ? 1 : all.count == 3 * n ? 3 : 2;
    SONO_TRY(sono_field_table(&listed_m, field,
                              (sono_table_shape){n, n_columns, 5, "metres", SONO_REQUIRED}, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&positions_m, s, 3 * n, err));
    bool is_row = n_columns == 2, is_flat = true;
    for (size_t e = 0; e < n; e++) {
        for (size_t k = 0; k < n_columns; k++)
            positions_m[3 * e + k] = listed_m[n_columns * e + k];
        is_row &= e == 0 || positions_m[3 * e] > positions_m[3 * e - 3];
        is_flat &= positions_m[3 * e + 1] == 0;
    }
    /* MUST's functions for planes take the second row for z, and those for volumes for y. */
    if (is_row && !is_flat)
        return sono_refuse(err, field.name,
                           "its second row may be y or z; give it three rows, x, y and z");
    return sono_put_probe(NULL, field, positions_m, NULL, n, err);
}

static sono_status put_probe(must *m, sono_input *s, sono_error *err)
{
    bool is_listed = sono_store_has(s->store, "param.elements");
    m->has_positions = is_listed || (m->radius_m.count && !isinf(m->radius_m.values[0]));
    if (m->has_positions)
        return is_listed ? put_listed_probe(s, err) : put_curved_probe(m, s, err);
    SONO_TRY(
        sono_input_put_number(s, "probe.n_elements", (double)s->contents.format.n_channels, err));
    return sono_input_put_number(s, "probe.pitch_m", m->pitch, err);
}

/* A plane wave fires element e at origin_s + step_s * (e - the middle one). */
typedef struct {
    double origin_s, step_s, misfit_s;
} line;

static line fit_line(const double *delays_s, size_t n)
{
    double middle = 0.5 * (double)(n - 1), moment = 0, spread = 0, sum = 0;
    for (size_t e = 0; e < n; e++) {
        double offset = (double)e - middle;
        sum += delays_s[e] - delays_s[0];
        moment += offset * (delays_s[e] - delays_s[0]);
        spread += offset * offset;
    }
    line l = {delays_s[0] + sum / (double)n, spread > 0 ? moment / spread : 0, 0};
    for (size_t e = 0; e < n; e++)
        l.misfit_s =
            fmax(l.misfit_s, fabs(delays_s[e] - l.origin_s - l.step_s * ((double)e - middle)));
    return l;
}

static sono_status put_plane_wave(const must *m, line l, sono_input *s, sono_error *err)
{
    static const char name[] = "param.TXdelay";
    sono_input_mark_derived(s, "transmits.type");
    sono_input_mark_derived(s, "transmits.steer_rad");
    if (l.step_s != 0 && isnan(m->pitch))
        return sono_refuse(err, "param.pitch", "missing (needed to interpret TXdelay); %s",
                           way_out);
    double sine = l.step_s == 0 ? 0 : l.step_s * m->c / m->pitch;
    if (!(fabs(sine) < 1))
        return sono_refuse(err, name, "sweeps the array more slowly than sound; is it in seconds?");
    SONO_TRY(sono_input_put(s, "transmits.type", cJSON_CreateString("plane"), err));
    SONO_TRY(sono_input_put(s, "transmits.steer_rad",
                            cJSON_CreateDoubleArray((double[]){asin(sine)}, 1), err));
    SONO_TRY(sono_input_put_number(s, "t0_s", m->t0 - l.origin_s, err));
    return sono_input_note(s, err,
                           "t0_s = %g s (param.t0) - %g s (when the plane wave of "
                           "param.TXdelay crosses the origin); the file states no pulse delay",
                           m->t0, l.origin_s);
}

static sono_status put_start(const must *m, sono_input *s, const char *zero, sono_error *err)
{
    return sono_input_note(
        s, err, "t0_s = %g s (param.t0), which counts from %s; the file states no pulse delay",
        m->t0, zero);
}

/* Anything but an upright plane wave from all of a linear array is left to be fitted as `delays`.
 * So is IQ whose wave does not cross the origin at time 0, since its phase counts from that time.
 */
static sono_status put_transmit(must *m, sono_input *s, sono_error *err)
{
    double *delays_s = m->delays_s.values;
    size_t n = m->delays_s.count;
    bool is_upright = true;
    for (size_t e = 0; e < m->apodization.count; e++) {
        delays_s[e] = m->apodization.values[e] == 0 ? NAN : delays_s[e];
        is_upright &= m->apodization.values[e] > 0;
    }
    line l = fit_line(delays_s, n);
    bool is_straight = l.misfit_s == 0 || l.misfit_s * (isnan(m->fc) ? m->fs : m->fc) <= 1.0 / 20;
    bool keeps_phase = !sono_dtype_is_complex(s->contents.format.dtype) || l.origin_s == 0;
    if (!m->has_positions && !isnan(l.origin_s) && is_straight && is_upright && keeps_phase)
        return put_plane_wave(m, l, s, err);
    SONO_TRY(put_start(m, s, "the zero of param.TXdelay", err));
    return sono_put_firings(s, (sono_firings){1, n, delays_s, &m->t0, m->apodization.values}, err);
}

static sono_status put_flash(const must *m, sono_input *s, sono_error *err)
{
    SONO_TRY(sono_input_put(s, "transmits.type", cJSON_CreateString("none"), err));
    SONO_TRY(sono_input_put_number(s, "t0_s", m->t0, err));
    return put_start(m, s, "the emission (param.passive)", err);
}

/* The probe's delay_s cannot stand for these, since it delays an element's firing too. */
static sono_status check_receive_delays(sono_input *s, sono_error *err)
{
    sono_field field = sono_field_at(s, "param.RXdelay");
    sono_numbers delays_s;
    SONO_TRY(sono_field_numbers(&delays_s, field, err));
    for (size_t e = 0; e < delays_s.count; e++)
        if (fabs(delays_s.values[e]) > 0)
            return sono_refuse(err, field.name,
                               "the channels were delayed on reception, which is not read; %s",
                               way_out);
    return SONO_OK;
}

static sono_status apply_defaults(must *m, sono_input *s, sono_error *err)
{
    if (isnan(m->c)) {
        m->c = 1540;
        sono_input_mark_derived(s, "sound_speed_m_per_s");
        SONO_TRY(sono_input_note(s, err, "param.c is absent: MUST's default is %g m/s", m->c));
    }
    if (isnan(m->t0)) {
        m->t0 = 0;
        SONO_TRY(sono_input_note(s, err, "param.t0 is absent: MUST's default is 0 s"));
    }
    return SONO_OK;
}

static sono_status open_must(sono_input *s, sono_error *err)
{
    must *m = s->state;
    SONO_TRY(sono_store_open(&s->array, s->store, find_samples(s->store), err));
    SONO_TRY(sono_input_use_array(
        s, (sono_axis_order){3, {SONO_AXIS_FRAME, SONO_AXIS_CHANNEL, SONO_AXIS_SAMPLE}}, err));
    SONO_TRY(read_param(m, s->store, err));
    SONO_TRY(check_array(m, s, err));
    SONO_TRY(check_receive_delays(s, err));
    SONO_TRY(apply_defaults(m, s, err));
    const struct {
        const char *key;
        double value;
    } members[] = {{"sample_rate_hz", m->fs},
                   {"center_frequency_hz", m->fc},
                   {"sound_speed_m_per_s", m->c},
                   {"frame_rate_hz", m->prf},
                   {"probe.width_m", m->width}};
    for (size_t i = 0; i < SONO_COUNT(members); i++)
        SONO_TRY(sono_input_put_number(s, members[i].key, members[i].value, err));
    SONO_TRY(put_probe(m, s, err));
    if (sono_dtype_is_complex(s->contents.format.dtype)) {
        SONO_TRY(sono_input_put_number(s, "demodulation_frequency_hz", m->fc, err));
        SONO_TRY(sono_input_put(s, "iq_phase_zero", cJSON_CreateString("flight_time"), err));
    }
    if (m->passive > 0)
        return put_flash(m, s, err);
    if (m->delays_s.count)
        return put_transmit(m, s, err);
    return sono_input_note(s, err,
                           "param.TXdelay is absent, so transmits and t0_s are unknown; the first "
                           "sample comes %g s (param.t0) after the zero of the delays",
                           m->t0);
}

static void release(sono_input *input)
{
    must *m = input->state;
    free(m->delays_s.values);
    free(m->apodization.values);
    free(m->radius_m.values);
}

const sono_file_format sono_file_must = {
    .name = "MUST",
    .state_bytes = sizeof(must),
    .recognise = recognise,
    .open = open_must,
    .release = release,
};
