#include "formats/geometry.h"

#include <stdio.h>

static cJSON *create_list(const double *values, size_t n)
{
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; list && i < n; i++)
        if (!cJSON_AddItemToArray(list, isnan(values[i]) ? cJSON_CreateNull()
                                                         : cJSON_CreateNumber(values[i]))) {
            cJSON_Delete(list);
            return NULL;
        }
    return list;
}

sono_status sono_put_list(sono_input *input, const char *key, const double *values, size_t n,
                          sono_error *err)
{
    return sono_input_put(input, key, create_list(values, n), err);
}

sono_status sono_put_table(sono_input *input, const char *key, const double *values, size_t n_rows,
                           size_t n_columns, sono_error *err)
{
    cJSON *rows = cJSON_CreateArray();
    SONO_TRY(sono_input_put(input, key, rows, err));
    for (size_t i = 0; i < n_rows; i++)
        if (!cJSON_AddItemToArray(rows, create_list(values + i * n_columns, n_columns)))
            return sono_fail_memory(err);
    return SONO_OK;
}

typedef struct {
    double x, z;
    size_t element;
} place;

static int by_x(const void *a, const void *b)
{
    double p = ((const place *)a)->x, q = ((const place *)b)->x;
    return (p > q) - (p < q);
}

/* Fills the slope of each chord between neighbouring columns of elements, and each element's
 * column. Gives the number of chords, or 0 unless they make a smooth curve that faces +z. */
static size_t find_chords(double *slopes_rad, size_t *column_of, const place *places, size_t n)
{
    const double rounding_m = 1e-6, steepest_rad = 1.3, sharpest_turn_rad = 0.25;
    size_t n_chords = 0;
    for (size_t i = 1, last = 0; i < n; i++) {
        double dx = places[i].x - places[last].x, dz = places[i].z - places[last].z;
        if (hypot(dx, dz) > rounding_m) {
            double slope_rad = slopes_rad[n_chords] = atan2(dz, dx);
            if (fabs(slope_rad) > steepest_rad ||
                (n_chords && fabs(slope_rad - slopes_rad[n_chords - 1]) > sharpest_turn_rad))
                return 0;
            n_chords++;
            last = i;
        }
        column_of[places[i].element] = n_chords;
    }
    return n_chords;
}

/* For a probe that is curved or tilted in x and z, and the same at every y, each element faces away
 * from the curve. Any other is left without normals. */
static sono_status put_inferred_normals(sono_input *s, const sono_probe *probe, sono_error *err)
{
    size_t n = probe->n_elements, *column_of = NULL;
    place *places = NULL;
    double *slopes_rad = NULL, *normals = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&places, s, n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&column_of, s, n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&slopes_rad, s, n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&normals, s, 3 * n, err));
    for (size_t e = 0; e < n; e++)
        places[e] = (place){probe->positions_m[e].x, probe->positions_m[e].z, e};
    qsort(places, n, sizeof *places, by_x);
    size_t n_chords = find_chords(slopes_rad, column_of, places, n);
    if (n_chords < 2)
        return SONO_OK;
    for (size_t e = 0; e < n; e++) {
        /* A column lies between two chords. At the ends, the nearest two are carried on. */
        size_t after = SONO_MIN(SONO_MAX(column_of[e], 1), n_chords - 1);
        double turn_rad = slopes_rad[after] - slopes_rad[after - 1];
        double slope_rad =
            slopes_rad[after] + ((double)column_of[e] - (double)after - 0.5) * turn_rad;
        sono_store_point(&normals[3 * e], (sono_point){-sin(slope_rad), 0, cos(slope_rad)});
    }
    sono_input_mark_derived(s, "probe.normals");
    return sono_put_table(s, "probe.normals", normals, n, 3, err);
}

sono_status sono_put_probe(sono_probe *out, sono_field field, const double *positions_m,
                           const double *normals, size_t n_elements, sono_error *err)
{
    sono_input *s = field.input;
    sono_probe unwanted = {0};
    SONO_TRY(sono_put_table(s, "probe.positions_m", positions_m, n_elements, 3, err));
    if (normals)
        SONO_TRY(sono_put_table(s, "probe.normals", normals, n_elements, 3, err));
    sono_probe *probe = out ? out : &unwanted;
    sono_status status =
        sono_probe_parse(probe, sono_json_get(s->contents.acquisition, "probe"), err);
    if (status == SONO_OK && !probe->has_normals)
        status = put_inferred_normals(s, probe, err);
    sono_probe_destroy(&unwanted);
    if (status != SONO_OK)
        sono_error_prefix(err, "%s", field.name);
    return status;
}

bool sono_is_same_time(const sono_input *input, double a_s, double b_s)
{
    const double most_samples = 1e-3;
    const cJSON *rate_hz = sono_json_get(input->contents.acquisition, "sample_rate_hz");
    return a_s == b_s || fabs(a_s - b_s) * cJSON_GetNumberValue(rate_hz) < most_samples;
}

sono_status sono_put_start_times(sono_input *input, const double *t0_s, size_t n_transmits,
                                 sono_error *err)
{
    for (size_t t = 1; t < n_transmits; t++)
        if (!sono_is_same_time(input, t0_s[t], t0_s[0]))
            return sono_put_list(input, "t0_s", t0_s, n_transmits, err);
    return sono_input_put_number(input, "t0_s", t0_s[0], err);
}

static double find_amplitude(const sono_firings *f, size_t index)
{
    return isnan(f->delays_s[index]) ? 0 : f->apodization ? f->apodization[index] : 1;
}

/* It is left out where it says no more than the delays do. */
static sono_status put_apodization(sono_input *input, const sono_firings *f, bool are_lone,
                                   sono_error *err)
{
    size_t n = f->n_transmits * f->n_elements;
    bool is_plain = true;
    for (size_t i = 0; i < n; i++)
        is_plain &= find_amplitude(f, i) == 1 || isnan(f->delays_s[i]) ||
                    (are_lone && find_amplitude(f, i) == 0);
    if (is_plain)
        return SONO_OK;
    double *table = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&table, input, n, err));
    for (size_t i = 0; i < n; i++)
        table[i] = find_amplitude(f, i);
    return sono_put_table(input, "transmits.apodization", table, f->n_transmits, f->n_elements,
                          err);
}

/* NAN unless just one element fires. */
static double find_lone_element(const sono_firings *f, size_t transmit)
{
    size_t n_firing = 0, last = 0;
    for (size_t e = 0; e < f->n_elements; e++)
        if (find_amplitude(f, transmit * f->n_elements + e) != 0) {
            n_firing++;
            last = e;
        }
    return n_firing == 1 ? (double)last : NAN;
}

sono_status sono_put_firings(sono_input *input, sono_firings f, sono_error *err)
{
    double *elements = NULL;
    bool are_lone = true, are_in_order = f.n_transmits == f.n_elements;
    SONO_TRY(SONO_INPUT_SCRATCH(&elements, input, f.n_transmits, err));
    for (size_t t = 0; t < f.n_transmits; t++) {
        elements[t] = find_lone_element(&f, t);
        are_lone &= !isnan(elements[t]);
        are_in_order &= elements[t] == (double)t;
    }
    SONO_TRY(sono_input_put(input, "transmits.type",
                            cJSON_CreateString(are_lone ? "single_element" : "delays"), err));
    if (!are_lone)
        SONO_TRY(sono_put_table(input, "transmits.delays_s", f.delays_s, f.n_transmits,
                                f.n_elements, err));
    else if (!are_in_order)
        SONO_TRY(sono_put_list(input, "transmits.elements", elements, f.n_transmits, err));
    SONO_TRY(put_apodization(input, &f, are_lone, err));
    bool are_late = false;
    for (size_t t = 0; are_lone && t < f.n_transmits; t++) {
        double delay_s = f.delays_s[t * f.n_elements + (size_t)elements[t]];
        f.t0_s[t] -= delay_s;
        are_late |= delay_s != 0;
    }
    if (are_late)
        SONO_TRY(sono_input_note(input, err,
                                 "each transmit is one element, so t0_s counts from its firing: "
                                 "%s s, once its delay is taken off",
                                 sono_describe_span(f.t0_s, f.n_transmits).text));
    return sono_put_start_times(input, f.t0_s, f.n_transmits, err);
}

sono_status sono_put_traces(sono_input *input, const sono_pair *pairs, size_t n_transmits,
                            size_t n_elements, sono_error *err)
{
    sono_format *format = &input->contents.format;
    size_t n_traces = format->n_channels;
    bool is_dense = n_traces == n_transmits * n_elements;
    for (size_t i = 0; is_dense && i < n_traces; i++)
        is_dense = pairs[i].transmit * n_elements + pairs[i].element == i;
    if (is_dense) {
        sono_format_stack(format, SONO_TRANSMIT, n_transmits);
        format->n_channels = n_elements;
        return SONO_OK;
    }
    double *table = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&table, input, 2 * n_traces, err));
    for (size_t i = 0; i < n_traces; i++) {
        table[2 * i] = (double)pairs[i].transmit;
        table[2 * i + 1] = (double)pairs[i].element;
    }
    return sono_put_table(input, "pairs", table, n_traces, 2, err);
}

sono_span_text sono_describe_span(const double *values, size_t n)
{
    sono_span_text out;
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < n; i++) {
        low = fmin(low, values[i]);
        high = fmax(high, values[i]);
    }
    int at = snprintf(out.text, sizeof out.text, "%g", low);
    if (high > low)
        snprintf(out.text + at, sizeof out.text - (size_t)at, " to %g", high);
    return out;
}
