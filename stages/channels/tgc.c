/* tgc: gain that follows an echo's flight time. */
#include <stdlib.h>

#include "base/free_bytes.h"
#include "model/keys.h"
#include "stages/channels/traces.h"
#include "stages/list.h"

typedef struct {
    sono_trace_stage traces;
    double slope_db_per_s, attenuation_db_per_cm_per_mhz, max_gain_db;
    const cJSON *gain_db, *depth_m, *time_s;
} tgc;

#define MOST_DB 120

static const sono_option options[] = {
    {SONO_OPTION(tgc, slope_db_per_s), .live = true, .def = NAN, .max = 1e9,
     .help = "gain for each second of flight time; 1e6 is 1 dB a microsecond"},
    {SONO_OPTION(tgc, attenuation_db_per_cm_per_mhz), .live = true, .def = NAN, .max = 100,
     .help = "the slope that undoes this loss along the whole flight, at the centre frequency; "
             "about 0.5 in soft tissue"},
    {SONO_OPTION(tgc, max_gain_db), .live = true, .def = 60, .max = MOST_DB,
     .help = "where the slope levels off"},
    {SONO_OPTION(tgc, gain_db), .live = true, .json_types = "number array",
     .help = "added to the slope: one gain, or a curve through these, which are spread evenly "
             "over the record unless depth_m or time_s places them\n"
             "The curve is linear between its points, and level beyond them."},
    {SONO_OPTION(tgc, depth_m), .live = true, .json_types = "array",
     .help = "the depth of each of gain_db, rising\n"
             "Depth is half the path at the acquisition's sound speed, or the whole path in "
             "photoacoustics, so with layers use time_s."},
    {SONO_OPTION(tgc, time_s), .live = true, .json_types = "array",
     .help = "instead of depth_m: the flight time of each of gain_db"},
    {0},
};

/* The gain in dB: the slope up to its ceiling, plus straight lines through the knots. */
typedef struct {
    double slope_db_per_s, max_gain_db;
    size_t n_knots;
    double *time_s, *gain_db; /* one allocation */
} profile;

static sono_status need(double value, const char *key, const char *user, sono_error *err)
{
    return isnan(value) ? sono_refuse(err, key, "missing (%s needs it)", user) : SONO_OK;
}

static sono_status read_slope(profile *p, const tgc *t, const sono_acquisition *a, sono_error *err)
{
    static const char key[] = "attenuation_db_per_cm_per_mhz";
    p->max_gain_db = t->max_gain_db;
    p->slope_db_per_s = fmax(t->slope_db_per_s, 0);
    if (isnan(t->attenuation_db_per_cm_per_mhz))
        return SONO_OK;
    SONO_TRY(need(a->sound_speed_m_per_s, "acquisition.sound_speed_m_per_s", key, err));
    SONO_TRY(need(a->center_frequency_hz, "acquisition.center_frequency_hz", key, err));
    p->slope_db_per_s += t->attenuation_db_per_cm_per_mhz * 100 * a->sound_speed_m_per_s * 1e-6 *
                         a->center_frequency_hz;
    return SONO_OK;
}

/* The flight times of the earliest and the latest sample of any transmit. */
static void find_record(double span_s[2], const sono_format *in)
{
    const sono_acquisition *a = in->acquisition;
    span_s[0] = span_s[1] = a->transmits[0].t0_s;
    for (size_t t = 0; t < a->n_transmits; t++) {
        span_s[0] = fmin(span_s[0], a->transmits[t].t0_s);
        span_s[1] = fmax(span_s[1], a->transmits[t].t0_s);
    }
    span_s[1] += (double)(in->n_samples - 1) / a->sample_rate_hz;
}

static sono_status place_knots(profile *p, const tgc *t, const sono_format *in, sono_error *err)
{
    const sono_acquisition *a = in->acquisition;
    const cJSON *positions = t->depth_m ? t->depth_m : t->time_s;
    const char *key = t->depth_m ? "depth_m" : "time_s";
    double record_s[2], seconds_each = 1;
    find_record(record_s, in);
    if (!positions) {
        sono_axis even = {record_s[0], record_s[1], p->n_knots};
        for (size_t i = 0; i < p->n_knots; i++)
            p->time_s[i] = sono_axis_at(&even, i);
        return SONO_OK;
    }
    if (t->depth_m) {
        SONO_TRY(need(a->sound_speed_m_per_s, "acquisition.sound_speed_m_per_s", key, err));
        seconds_each = (a->wave == SONO_WAVE_NONE ? 1 : 2) / a->sound_speed_m_per_s;
    }
    if (sono_json_length(positions) != p->n_knots)
        return sono_refuse(err, key, "lists %zu values, but gain_db has %zu",
                           sono_json_length(positions), p->n_knots);
    SONO_TRY(sono_json_numbers(p->time_s, p->n_knots, positions, SONO_MAX_DISTANCE_M, key, err));
    for (size_t i = 0; i < p->n_knots; i++) {
        p->time_s[i] *= seconds_each;
        if (i && p->time_s[i] <= p->time_s[i - 1])
            return sono_refuse(err, key, "must rise, and value %zu does not", i);
    }
    if (p->n_knots > 1 && p->time_s[1] > 30 * fabs(record_s[1]))
        return sono_refuse(err, key,
                           "its second value is %g, and the record ends at %g; check its unit",
                           p->time_s[1] / seconds_each, record_s[1] / seconds_each);
    return SONO_OK;
}

static sono_status read_knots(profile *p, const tgc *t, const sono_format *in, sono_error *err)
{
    if (t->depth_m && t->time_s)
        return sono_refuse(err, "time_s", "give it or depth_m, not both");
    if (!t->gain_db && (t->depth_m || t->time_s))
        return sono_refuse(err, "gain_db", "missing (the gain at each of %s)",
                           t->depth_m ? "depth_m" : "time_s");
    bool is_list = cJSON_IsArray(t->gain_db);
    p->n_knots = is_list ? sono_json_length(t->gain_db) : 1;
    if (!p->n_knots)
        return sono_refuse(err, "gain_db", "is empty");
    if (!(p->time_s = calloc(2 * p->n_knots, sizeof(double))))
        return sono_fail_memory(err);
    p->gain_db = p->time_s + p->n_knots;
    if (is_list)
        SONO_TRY(sono_json_numbers(p->gain_db, p->n_knots, t->gain_db, MOST_DB, "gain_db", err));
    else if (t->gain_db)
        SONO_TRY(sono_json_number(p->gain_db, t->gain_db, -MOST_DB, MOST_DB, "gain_db", err));
    return place_knots(p, t, in, err);
}

static void fill_curve(double *gains, const profile *p, double t0_s, const sono_format *in)
{
    for (size_t n = 0, k = 0; n < in->n_samples; n++) {
        double t_s = t0_s + (double)n / in->acquisition->sample_rate_hz;
        while (k + 1 < p->n_knots && p->time_s[k + 1] <= t_s)
            k++;
        double gain_db = p->gain_db[k] + fmin(p->slope_db_per_s * fmax(t_s, 0), p->max_gain_db);
        if (k + 1 < p->n_knots && t_s > p->time_s[k])
            gain_db += (p->gain_db[k + 1] - p->gain_db[k]) * (t_s - p->time_s[k]) /
                       (p->time_s[k + 1] - p->time_s[k]);
        gains[n] = pow(10, gain_db / 20);
    }
}

/* One curve for each transmit, or one for all if they start together. */
static sono_status tabulate(sono_trace_problem *problem, const profile *p, const sono_format *in,
                            sono_error *err)
{
    const sono_acquisition *a = in->acquisition;
    size_t n_curves = sono_acquisition_t0_varies(a) ? a->n_transmits : 1;
    problem->operation = SONO_TRACES_GAIN;
    /* Photoacoustic RF is not demodulated, so no later stage could remove an offset that the gain
     * had bent. */
    problem->removes_offset = a->wave == SONO_WAVE_NONE;
    problem->n_weights = n_curves * in->n_samples;
    SONO_TRY(sono_host_check_free_bytes(problem->n_weights, sizeof *problem->weights, "input",
                                        "gains", err));
    problem->weights = calloc(problem->n_weights, sizeof *problem->weights);
    problem->curve_of = calloc(problem->n_traces, sizeof *problem->curve_of);
    if (!problem->weights || !problem->curve_of)
        return sono_fail_memory(err);
    for (size_t t = 0; t < n_curves; t++)
        fill_curve(problem->weights + t * in->n_samples, p, a->transmits[t].t0_s, in);
    for (size_t i = 0; i < problem->n_traces && n_curves > 1; i++)
        problem->curve_of[i] = (uint32_t)a->traces[i].transmit;
    return SONO_OK;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    tgc *t = state;
    const sono_trace_problem *problem = &t->traces.problem;
    SONO_TRY(sono_trace_stage_configure(stage, &t->traces, in, out, err));
    if (isnan(t->slope_db_per_s) && isnan(t->attenuation_db_per_cm_per_mhz) && !t->gain_db &&
        !t->depth_m && !t->time_s)
        return sono_refuse(err, "slope_db_per_s",
                           "missing (give it, attenuation_db_per_cm_per_mhz or gain_db)");
    SONO_TRY(need(in->acquisition->transmits[0].t0_s, "acquisition.t0_s", "flight time", err));
    profile p = {0};
    bool failed = read_slope(&p, t, in->acquisition, err) || read_knots(&p, t, in, err) ||
                  tabulate(&t->traces.problem, &p, in, err);
    free(p.time_s);
    if (failed)
        return err->status;
    sono_stage_note(stage, "%.1f dB at the first sample, %.1f dB at the last",
                    20 * log10(problem->weights[0]),
                    20 * log10(problem->weights[in->n_samples - 1]));
    return SONO_OK;
}

const sono_stage_class sono_stage_tgc = {
    .name = "tgc",
    .help = "Time gain compensation of RF or IQ: a slope, a curve or both\n"
            "Gain follows the time of flight, so transmits with different t0_s agree. In "
            "photoacoustics, each RF trace's mean is first subtracted.",
    .state_bytes = sizeof(tgc),
    .options = options,
    .takes_groups = true,
    .configure = configure,
    SONO_TRACE_STAGE,
};
