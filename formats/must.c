/* The layout of MUST, the MATLAB UltraSound Toolbox: RF or IQ, [pulse][element][sample], beside a
 * struct `param`. Every pulse repeats one transmit, so each is a frame. */
#include <math.h>
#include <stdlib.h>

#include "formats/input.h"

typedef struct {
    double fs, fc, c, t0, pitch, width, n_elements, prf; /* NAN where param lacks them */
    sono_numbers delays_s, apodization, radius_m;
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
    } fields[] = {{"param.fs", &m->fs},       {"param.fc", &m->fc},
                  {"param.c", &m->c},         {"param.t0", &m->t0},
                  {"param.pitch", &m->pitch}, {"param.width", &m->width},
                  {"param.PRF", &m->prf},     {"param.Nelements", &m->n_elements}};
    for (size_t i = 0; i < SONO_COUNT(fields); i++)
        SONO_TRY(sono_store_number(fields[i].value, store, fields[i].name, err));
    SONO_TRY(sono_store_numbers(&m->radius_m, store, "param.radius", err));
    SONO_TRY(sono_store_numbers(&m->apodization, store, "param.TXapodization", err));
    return sono_store_numbers(&m->delays_s, store, "param.TXdelay", err);
}

static sono_status check_array(const must *m, sono_input *s, sono_error *err)
{
    size_t n = s->contents.format.n_channels;
    if (m->radius_m.count && !isinf(m->radius_m.values[0]))
        return sono_refuse(err, "param.radius", "a curved array (%g m) is not supported; %s",
                           m->radius_m.values[0], way_out);
    if (sono_store_has(s->store, "param.elements"))
        return sono_refuse(err, "param.elements", "a matrix array is not supported; %s", way_out);
    if (!isnan(m->n_elements) && m->n_elements != (double)n)
        return sono_refuse(err, "param.Nelements", "is %g, but the data has %zu channels",
                           m->n_elements, n);
    if (m->delays_s.count && m->delays_s.count != n)
        return sono_refuse(err, "param.TXdelay", "has %zu delays, but the data has %zu channels",
                           m->delays_s.count, n);
    for (size_t e = 0; e < m->delays_s.count; e++)
        if (!isfinite(m->delays_s.values[e]))
            return sono_refuse(err, "param.TXdelay",
                               "element %zu is silent, and a partial aperture is not supported; %s",
                               e, way_out);
    for (size_t e = 0; e < m->apodization.count; e++)
        if (m->apodization.values[e] == 0)
            return sono_refuse(err, "param.TXapodization",
                               "element %zu is silent, and a partial aperture is not supported; %s",
                               e, way_out);
    return SONO_OK;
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

static sono_status put_plane_wave(const must *m, sono_input *s, sono_error *err)
{
    static const char name[] = "param.TXdelay";
    line l = fit_line(m->delays_s.values, m->delays_s.count);
    if (l.misfit_s > 0 && isnan(m->fc) && isnan(m->fs))
        return sono_refuse(err, "param.fc", "missing (needed to interpret TXdelay); %s", way_out);
    double periods = l.misfit_s * (isnan(m->fc) ? m->fs : m->fc);
    if (periods > 1.0 / 20)
        return sono_refuse(err, name,
                           "is %.2g periods away from a plane wave, and focused and diverging "
                           "waves are not supported",
                           periods);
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
    SONO_TRY(sono_input_note(s, err,
                             "t0_s = %g s (param.t0) - %g s (when the plane wave of "
                             "param.TXdelay crosses the origin); the file states no pulse delay",
                             m->t0, l.origin_s));
    if (!sono_dtype_is_complex(s->contents.format.dtype) || l.origin_s == 0)
        return SONO_OK;
    return sono_input_note(s, err,
                           "IQ phase counts from the zero of param.TXdelay, which turns "
                           "every pixel by the same angle");
}

static sono_status apply_defaults(must *m, sono_input *s, sono_error *err)
{
    if (isnan(m->c)) {
        m->c = 1540;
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
    SONO_TRY(apply_defaults(m, s, err));
    const struct {
        const char *key;
        double value;
    } members[] = {{"sample_rate_hz", m->fs},
                   {"center_frequency_hz", m->fc},
                   {"sound_speed_m_per_s", m->c},
                   {"frame_rate_hz", m->prf},
                   {"probe.n_elements", (double)s->contents.format.n_channels},
                   {"probe.pitch_m", m->pitch},
                   {"probe.width_m", m->width}};
    for (size_t i = 0; i < SONO_COUNT(members); i++)
        SONO_TRY(sono_input_put_number(s, members[i].key, members[i].value, err));
    if (sono_dtype_is_complex(s->contents.format.dtype)) {
        SONO_TRY(sono_input_put_number(s, "demodulation_frequency_hz", m->fc, err));
        SONO_TRY(sono_input_put(s, "iq_phase_zero", cJSON_CreateString("flight_time"), err));
    }
    if (m->delays_s.count)
        return put_plane_wave(m, s, err);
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
