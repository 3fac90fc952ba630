/* The exp_data struct of BRAIN, the University of Bristol's array imaging suite: a list of traces,
 * each with the element that sent it and the one that received it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/geometry.h"
#include "formats/readers/stated_wedge.h"

typedef struct {
    sono_numbers time_s, senders, receivers, centres_m[3];
    size_t *transmit_of; /* [element]; 1 + the index of its transmit, or 0 */
} brain;

static bool recognise(sono_input *input)
{
    return input->store && sono_store_has(input->store, "exp_data.time_data");
}

static sono_status put_sampling(sono_input *s, sono_error *err)
{
    static const char name[] = "exp_data.time";
    brain *b = s->state;
    SONO_TRY(sono_store_numbers(&b->time_s, s->store, name, err));
    const double *time_s = b->time_s.values;
    size_t n = b->time_s.count;
    if (n == 0)
        return SONO_OK;
    if (n != s->contents.format.n_samples || n < 2)
        return sono_refuse(err, name, "has %zu times, but a trace has %zu samples", n,
                           s->contents.format.n_samples);
    double step_s = (time_s[n - 1] - time_s[0]) / (double)(n - 1);
    for (size_t i = 0; i < n; i++)
        if (!(fabs(time_s[i] - time_s[0] - (double)i * step_s) < 0.01 * step_s))
            return sono_refuse(err, name, "does not rise in even steps (sample %zu)", i);
    /* Twelve digits drop the rounding of the stored times, so that 25 MHz reads as 25 MHz. */
    char digits[32];
    snprintf(digits, sizeof digits, "%.12g", 1 / step_s);
    SONO_TRY(sono_input_put_number(s, "sample_rate_hz", strtod(digits, NULL), err));
    double delay_s;
    SONO_TRY(sono_field_scalar(&delay_s, sono_field_at(s, "exp_data.instrument_delay"), 1e-3,
                               "seconds", SONO_OPTIONAL, err));
    SONO_TRY(sono_input_put_number(s, "t0_s", time_s[0] - delay_s, err));
    if (delay_s != 0)
        return sono_input_note(s, err,
                               "t0_s = %g s (the first of exp_data.time, which counts from the "
                               "firing) - %g s (exp_data.instrument_delay)",
                               time_s[0], delay_s);
    return sono_input_note(s, err,
                           "t0_s = %g s, the first of exp_data.time, which counts from the "
                           "firing; the file states no pulse delay",
                           time_s[0]);
}

/* Each gives the least and the greatest speed over all directions, or NAN if the field is absent.
 */
typedef sono_status speed_reader(double range[2], sono_field field, sono_error *err);

static sono_status read_speeds(double range[2], sono_field field, sono_error *err)
{
    sono_numbers speeds;
    SONO_TRY(sono_field_numbers(&speeds, field, err));
    for (size_t i = 0; i < speeds.count; i++) {
        range[0] = fmin(range[0], speeds.values[i]);
        range[1] = fmax(range[1], speeds.values[i]);
    }
    return SONO_OK;
}

/* The first coefficient is the mean speed. The others only bound how far it strays from that. */
static sono_status read_harmonics(double range[2], sono_field field, sono_error *err)
{
    sono_numbers terms;
    SONO_TRY(sono_field_numbers(&terms, field, err));
    for (size_t i = 0; i < terms.count; i++) {
        range[0] = i ? range[0] - fabs(terms.values[i]) : terms.values[0];
        range[1] = i ? range[1] + fabs(terms.values[i]) : terms.values[0];
    }
    return SONO_OK;
}

/* A polynomial p, highest power first, in (the angle from the z axis - mu[0]) / mu[1]. */
static sono_status read_polynomial(double range[2], sono_field field, sono_error *err)
{
    enum { N_STEPS = 90 };
    sono_numbers p, mu;
    bool has_members = sono_field_exists(sono_field_in(field, "p"));
    SONO_TRY(sono_field_numbers(&p, has_members ? sono_field_in(field, "p") : field, err));
    SONO_TRY(sono_field_numbers(&mu, sono_field_in(field, "mu"), err));
    for (int step = 0; p.count && step <= N_STEPS; step++) {
        double x = SONO_PI / 2 * step / N_STEPS, speed = 0;
        x = mu.count == 2 && mu.values[1] != 0 ? (x - mu.values[0]) / mu.values[1] : x;
        for (size_t i = 0; i < p.count; i++)
            speed = speed * x + p.values[i];
        range[0] = fmin(range[0], speed);
        range[1] = fmax(range[1], speed);
    }
    return SONO_OK;
}

/* Where a file has several of these, BRAIN goes by the first. */
static sono_status put_speed(sono_input *s, sono_error *err)
{
    static const struct {
        const char *name;
        speed_reader *read;
    } fields[] = {{"exp_data.material.vel_spherical_harmonic_coeffs", read_harmonics},
                  {"exp_data.vel_elipse", read_speeds},
                  {"exp_data.vel_poly", read_polynomial},
                  {"exp_data.material.vel_poly", read_polynomial},
                  {"exp_data.material_L_velocity", read_speeds},
                  {"exp_data.ph_velocity", read_speeds}};
    const double rounding = 1e-4;
    for (size_t i = 0; i < SONO_COUNT(fields); i++) {
        double range[2] = {NAN, NAN};
        SONO_TRY(fields[i].read(range, sono_field_at(s, fields[i].name), err));
        if (isnan(range[0]))
            continue;
        if (range[1] - range[0] <= rounding * fabs(range[1]))
            return sono_input_put_number(s, "sound_speed_m_per_s", (range[0] + range[1]) / 2, err);
        if (sono_json_get(s->request->acquisition, "sound_speed_m_per_s"))
            return SONO_OK;
        return sono_input_lack(s, err, "acquisition.sound_speed_m_per_s",
                               "missing (%s gives a speed that varies with direction, within %.0f "
                               "to %.0f m/s, and beamform has one speed for all rays). Give one "
                               "speed, and for a sharp image give beamform tables of the flight "
                               "times too",
                               fields[i].name, range[0], range[1]);
    }
    return SONO_OK;
}

static sono_status put_standoff(sono_input *s, sono_error *err)
{
    const sono_numbers *centres = ((const brain *)s->state)->centres_m;
    sono_stated_wedge wedge = {0};
    sono_point first_m = {0, 0, 0};
    bool has_wedge = false;
    if (centres[0].count)
        first_m = (sono_point){centres[0].values[0], centres[1].values[0], centres[2].values[0]};
    SONO_TRY(sono_field_number(&wedge.sound_speed_m_per_s,
                               sono_field_at(s, "exp_data.water_velocity"), err));
    SONO_TRY(sono_standoff_read(&wedge, &has_wedge, sono_field_at(s, "exp_data.location.standoff"),
                                sono_field_at(s, "exp_data.location.angle1"), first_m, err));
    return has_wedge ? sono_put_wedge(&wedge, err) : SONO_OK;
}

static sono_status put_probe(sono_input *s, sono_error *err)
{
    static const char *const names[] = {"exp_data.array.el_xc", "exp_data.array.el_yc",
                                        "exp_data.array.el_zc"};
    brain *b = s->state;
    const sono_numbers *centres = b->centres_m;
    double *positions_m = NULL;
    for (size_t k = 0; k < 3; k++)
        SONO_TRY(sono_store_numbers(&b->centres_m[k], s->store, names[k], err));
    if (!centres[0].count)
        return SONO_OK;
    for (size_t k = 1; k < 3; k++)
        if (centres[k].count != centres[0].count)
            return sono_refuse(err, names[k], "has %zu elements, but el_xc has %zu",
                               centres[k].count, centres[0].count);
    SONO_TRY(SONO_INPUT_SCRATCH(&positions_m, s, 3 * centres[0].count, err));
    for (size_t i = 0; i < 3 * centres[0].count; i++)
        positions_m[i] = centres[i % 3].values[i / 3];
    return sono_put_probe(NULL, sono_field_at(s, names[0]), positions_m, NULL, centres[0].count,
                          err);
}

/* Reads an element for each trace and counts it from 0. Raises *n_elements to hold them. */
static sono_status read_elements(sono_numbers *out, size_t *n_elements, sono_input *s,
                                 const char *name, sono_error *err)
{
    const brain *b = s->state;
    size_t last = b->centres_m[0].count ? b->centres_m[0].count : UINT16_MAX;
    SONO_TRY(sono_store_numbers(out, s->store, name, err));
    if (out->count != s->contents.format.n_channels)
        return sono_refuse(err, name, "has %zu entries, but there are %zu traces", out->count,
                           s->contents.format.n_channels);
    for (size_t i = 0; i < out->count; i++) {
        double element = out->values[i]--;
        if (!(element >= 1 && element <= (double)last && element == floor(element)))
            return sono_refuse(err, name, "need elements from 1 to %zu, got %g", last, element);
        *n_elements = SONO_MAX(*n_elements, (size_t)element);
    }
    return SONO_OK;
}

/* Numbers the sending elements in rising order. */
static sono_status put_transmits(size_t *n_transmits, sono_input *s, size_t n_elements,
                                 sono_error *err)
{
    brain *b = s->state;
    double *elements = NULL;
    if (!(b->transmit_of = calloc(n_elements + 1, sizeof *b->transmit_of)))
        return sono_fail_memory(err);
    for (size_t i = 0; i < b->senders.count; i++)
        b->transmit_of[(size_t)b->senders.values[i]] = 1;
    for (size_t e = 0; e < n_elements; e++)
        if (b->transmit_of[e])
            b->transmit_of[e] = ++*n_transmits;
    SONO_TRY(sono_input_put(s, "transmits.type", cJSON_CreateString("single_element"), err));
    if (*n_transmits == n_elements)
        return SONO_OK;
    SONO_TRY(SONO_INPUT_SCRATCH(&elements, s, *n_transmits, err));
    for (size_t e = 0; e < n_elements; e++)
        if (b->transmit_of[e])
            elements[b->transmit_of[e] - 1] = (double)e;
    return sono_put_list(s, "transmits.elements", elements, *n_transmits, err);
}

static sono_status put_traces(sono_input *s, sono_error *err)
{
    brain *b = s->state;
    size_t n_elements = b->centres_m[0].count, n_transmits = 0;
    SONO_TRY(read_elements(&b->senders, &n_elements, s, "exp_data.tx", err));
    SONO_TRY(read_elements(&b->receivers, &n_elements, s, "exp_data.rx", err));
    SONO_TRY(put_transmits(&n_transmits, s, n_elements, err));
    sono_pair *pairs = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&pairs, s, b->senders.count, err));
    for (size_t i = 0; i < b->senders.count; i++)
        pairs[i] = (sono_pair){b->transmit_of[(size_t)b->senders.values[i]] - 1,
                               (size_t)b->receivers.values[i]};
    return sono_put_traces(s, pairs, n_transmits, n_elements, err);
}

static sono_status open_brain(sono_input *s, sono_error *err)
{
    double frequency_hz = NAN;
    SONO_TRY(sono_store_open(&s->array, s->store, "exp_data.time_data", err));
    SONO_TRY(
        sono_input_use_array(s, (sono_axis_order){2, {SONO_AXIS_CHANNEL, SONO_AXIS_SAMPLE}}, err));
    SONO_TRY(put_sampling(s, err));
    SONO_TRY(sono_store_number(&frequency_hz, s->store, "exp_data.array.centre_freq", err));
    SONO_TRY(sono_input_put_number(s, "center_frequency_hz", frequency_hz, err));
    SONO_TRY(put_speed(s, err));
    SONO_TRY(put_probe(s, err));
    SONO_TRY(put_standoff(s, err));
    return put_traces(s, err);
}

static void release(sono_input *input)
{
    brain *b = input->state;
    free(b->time_s.values);
    free(b->senders.values);
    free(b->receivers.values);
    for (size_t k = 0; k < 3; k++)
        free(b->centres_m[k].values);
    free(b->transmit_of);
}

const sono_file_format sono_file_brain = {
    .name = "BRAIN",
    .state_bytes = sizeof(brain),
    .recognise = recognise,
    .open = open_brain,
    .release = release,
};
