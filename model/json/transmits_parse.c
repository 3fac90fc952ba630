#include <stdlib.h>

#include "base/free_bytes.h"
#include "model/json/advice.h"
#include "model/keys.h"
#include "model/transmits/transmits.h"

typedef struct {
    int type, time_zero;
    const cJSON *elements, *steer_rad, *elevation_rad, *source_m, *delays_s, *apodization;
    const cJSON *sound_speed_m_per_s;
} keys;

/* In the order of sono_wave. */
static const char *const wave_names[] = {"single_element", "plane",      "point", "delays",
                                         "none",           "pulse_echo", NULL};
static const char *const time_zero_names[] = {"origin", "first_firing", NULL};

const sono_option sono_transmit_options[] = {
    {SONO_OPTION(keys, type), .required = true, .choices = wave_names, .help = "the kind of wave"},
    {SONO_OPTION(keys, elements), .json_types = "array",
     .help = "single_element: the element of each transmit; default all, in order"},
    {SONO_OPTION(keys, steer_rad), .json_types = "number array",
     .help = "plane: the angle of each transmit, positive towards +x"},
    {SONO_OPTION(keys, elevation_rad), .json_types = "number array",
     .help = "plane: the angle towards +y; default 0"},
    {SONO_OPTION(keys, source_m), .json_types = "array",
     .help = "point: [x, y, z] for each transmit; a focus, or a source behind the probe"},
    {SONO_OPTION(keys, delays_s), .json_types = "array",
     .help = "delays: when each element fires, [transmit][element]; null = silent"},
    {SONO_OPTION(keys, apodization), .json_types = "array",
     .help = "the signed amplitude that each element fired with, [transmit][element] or one row "
             "for all; 0 = silent\n"
             "Several rows with one angle, source or row of delays make that many transmits. "
             "simulate follows the signs, and pulse_inversion ignores them."},
    {SONO_OPTION(keys, sound_speed_m_per_s), .json_types = "number array",
     .help = "the speed of each wave on its way to a pixel, if it is not that of the echoes"},
    {SONO_OPTION(keys, time_zero), .choices = time_zero_names,
     .help = "time counts from the front crossing the origin, or from the first element firing"},
    {0},
};

#define KEY(name) "acquisition.transmits." name

/* Beyond these, a value was given in another unit. */
static const double steepest_rad = 1.57, furthest_source_m = 5, longest_delay_s = 0.01,
                    latest_start_s = 1;

static sono_status check_keys(const keys *k, sono_wave wave, sono_error *err)
{
    const struct {
        const char *key;
        const cJSON *given;
        bool applies;
    } rules[] = {
        {KEY("elements"), k->elements, wave == SONO_WAVE_SINGLE_ELEMENT},
        {KEY("steer_rad"), k->steer_rad, wave == SONO_WAVE_PLANE},
        {KEY("elevation_rad"), k->elevation_rad, wave == SONO_WAVE_PLANE},
        {KEY("source_m"), k->source_m, wave == SONO_WAVE_POINT},
        {KEY("delays_s"), k->delays_s, wave == SONO_WAVE_DELAYS},
        {KEY("apodization"), k->apodization,
         wave != SONO_WAVE_NONE && wave != SONO_WAVE_PULSE_ECHO},
        {KEY("sound_speed_m_per_s"), k->sound_speed_m_per_s, wave != SONO_WAVE_PULSE_ECHO},
    };
    for (size_t i = 0; i < SONO_COUNT(rules); i++) {
        if (rules[i].given && !rules[i].applies)
            return sono_refuse(err, rules[i].key, "is not for type \"%s\"", wave_names[k->type]);
    }
    return SONO_OK;
}

/* A table with one row may leave out its outer brackets. */
static bool is_one_row(const cJSON *table) { return table->child && !cJSON_IsArray(table->child); }

static size_t count_rows(const cJSON *table)
{
    return is_one_row(table) ? 1 : sono_json_length(table);
}

static size_t count_transmits(const sono_acquisition *a, const keys *k, size_t n_rows)
{
    const cJSON *table = k->source_m ? k->source_m : k->delays_s;
    const cJSON *list = k->elements                   ? k->elements
                        : cJSON_IsArray(k->steer_rad) ? k->steer_rad
                                                      : k->elevation_rad;
    /* One source, one row of delays or one angle may be sent with several apodizations. */
    if (table)
        return count_rows(is_one_row(table) && k->apodization ? k->apodization : table);
    if (cJSON_IsArray(list))
        return sono_json_length(list);
    if (a->wave == SONO_WAVE_PLANE && k->apodization)
        return count_rows(k->apodization);
    /* One angle is one wave: rows beyond it are far more often frames, which must not be summed. */
    if (a->wave == SONO_WAVE_PLANE || a->wave == SONO_WAVE_PULSE_ECHO)
        return 1;
    return a->wave == SONO_WAVE_SINGLE_ELEMENT ? a->probe.n_elements : SONO_MAX(n_rows, 1);
}

/* One number for all transmits, or one each, into the double at `offset` of each. */
static sono_status read_numbers(sono_acquisition *a, size_t offset, const cJSON *json, double limit,
                                const char *key, sono_error *err)
{
    if (!json)
        return SONO_OK;
    bool listed = cJSON_IsArray(json);
    if (listed && sono_json_length(json) != a->n_transmits)
        return sono_refuse(err, key, "lists %zu values, but a frame has %zu transmits",
                           sono_json_length(json), a->n_transmits);
    const cJSON *item = listed ? json->child : json;
    for (size_t t = 0; t < a->n_transmits; t++, item = listed ? item->next : item)
        SONO_TRY(sono_json_number((double *)((char *)&a->transmits[t] + offset), item, -limit,
                                  limit, key, err));
    return SONO_OK;
}

typedef sono_status row_reader(sono_transmit *t, const cJSON *row, size_t n_elements,
                               const char *key, sono_error *err);

/* A row for each transmit, or one for them all. */
static sono_status read_table(sono_acquisition *a, const cJSON *table, row_reader *read,
                              const char *key, sono_error *err)
{
    if (!table)
        return SONO_OK;
    bool shared = is_one_row(table);
    if (!shared && sono_json_length(table) != a->n_transmits)
        return sono_refuse(err, key, "has %zu rows, but a frame has %zu transmits",
                           sono_json_length(table), a->n_transmits);
    const cJSON *row = shared ? table : table->child;
    for (size_t t = 0; t < a->n_transmits; t++, row = shared ? row : row->next)
        SONO_TRY(read(&a->transmits[t], row, a->probe.n_elements, key, err));
    return SONO_OK;
}

static sono_status read_source(sono_transmit *t, const cJSON *row, size_t n_elements,
                               const char *key, sono_error *err)
{
    (void)n_elements;
    return sono_point_parse(&t->source_m, row, furthest_source_m, key, err);
}

static sono_status begin_row(double **values, const cJSON *row, size_t n_elements, const char *key,
                             sono_error *err)
{
    if (!cJSON_IsArray(row) || sono_json_length(row) != n_elements)
        return sono_refuse(err, key, "a row has %zu values, but the probe has %zu elements",
                           sono_json_length(row), n_elements);
    *values = calloc(n_elements, sizeof **values);
    return *values ? SONO_OK : sono_fail_memory(err);
}

static sono_status read_delays(sono_transmit *t, const cJSON *row, size_t n_elements,
                               const char *key, sono_error *err)
{
    SONO_TRY(begin_row(&t->delays_s, row, n_elements, key, err));
    double *to = t->delays_s;
    for (const cJSON *item = row->child; item; item = item->next, to++)
        if (cJSON_IsNull(item))
            *to = NAN;
        else
            SONO_TRY(sono_json_number(to, item, -longest_delay_s, longest_delay_s, key, err));
    return SONO_OK;
}

static sono_status read_apodization(sono_transmit *t, const cJSON *row, size_t n_elements,
                                    const char *key, sono_error *err)
{
    SONO_TRY(begin_row(&t->apodization, row, n_elements, key, err));
    double *to = t->apodization;
    for (const cJSON *item = row->child; item; item = item->next, to++)
        SONO_TRY(sono_json_number(to, item, -1e6, 1e6, key, err));
    return SONO_OK;
}

/* An element whose apodization is 0 is silent, whatever its delay. */
static sono_status silence_elements(sono_transmit *t, size_t n_elements, sono_error *err)
{
    if (!t->delays_s && !(t->delays_s = calloc(n_elements, sizeof *t->delays_s)))
        return sono_fail_memory(err);
    for (size_t e = 0; e < n_elements; e++)
        t->delays_s[e] = t->apodization[e] == 0 ? NAN : t->delays_s[e];
    return SONO_OK;
}

/* One row for all transmits gives each element's amplitude for when its turn comes. A transmit's
 * own row must agree that only one element sends. */
static sono_status check_lone_element(const sono_acquisition *a, size_t transmit, sono_error *err)
{
    const sono_transmit *t = &a->transmits[transmit];
    for (size_t e = 0; e < a->probe.n_elements; e++)
        if (e != t->element && t->apodization[e] != 0)
            return sono_refuse(err, KEY("apodization"),
                               "transmit %zu is element %zu alone, but element %zu sends too; "
                               "several elements at once are type \"delays\" or \"plane\"",
                               transmit, t->element, e);
    return SONO_OK;
}

static sono_status settle_polarity(sono_acquisition *a, size_t transmit, const char *key,
                                   sono_error *err)
{
    bool has_positive = false, has_negative = false;
    for (size_t e = 0; e < a->probe.n_elements; e++) {
        has_positive |= sono_acquisition_amplitude(a, transmit, e) > 0;
        has_negative |= sono_acquisition_amplitude(a, transmit, e) < 0;
    }
    if (!has_positive && !has_negative)
        return sono_refuse(err, key, "every element of transmit %zu is silent", transmit);
    a->transmits[transmit].polarity = !has_negative  ? SONO_POLARITY_POSITIVE
                                      : has_positive ? SONO_POLARITY_MIXED
                                                     : SONO_POLARITY_NEGATIVE;
    return SONO_OK;
}

static sono_status read_firings(sono_acquisition *a, const keys *k, sono_error *err)
{
    if (!k->delays_s && !k->apodization)
        return SONO_OK;
    SONO_TRY(sono_host_check_free_bytes(a->n_transmits * a->probe.n_elements,
                                        (k->apodization ? 2 : 1) * sizeof(double),
                                        "acquisition.transmits", "firings", err));
    SONO_TRY(read_table(a, k->delays_s, read_delays, KEY("delays_s"), err));
    SONO_TRY(read_table(a, k->apodization, read_apodization, KEY("apodization"), err));
    for (size_t t = 0; t < a->n_transmits; t++) {
        if (k->apodization && a->wave != SONO_WAVE_SINGLE_ELEMENT)
            SONO_TRY(silence_elements(&a->transmits[t], a->probe.n_elements, err));
        else if (k->apodization && !is_one_row(k->apodization))
            SONO_TRY(check_lone_element(a, t, err));
        SONO_TRY(settle_polarity(a, t, k->apodization ? KEY("apodization") : KEY("delays_s"), err));
    }
    return SONO_OK;
}

static sono_status read_speeds(sono_acquisition *a, const cJSON *json, sono_error *err)
{
    static const char key[] = KEY("sound_speed_m_per_s");
    const double least_m_per_s = 50, most_m_per_s = 25000;
    SONO_TRY(read_numbers(a, offsetof(sono_transmit, sound_speed_m_per_s), json, most_m_per_s, key,
                          err));
    for (size_t t = 0; json && t < a->n_transmits; t++)
        if (a->transmits[t].sound_speed_m_per_s < least_m_per_s)
            return sono_refuse(err, key, "need %g to %g, got %g", least_m_per_s, most_m_per_s,
                               a->transmits[t].sound_speed_m_per_s);
    return SONO_OK;
}

static sono_status read_waves(sono_acquisition *a, const keys *k, sono_error *err)
{
    const cJSON *element = k->elements ? k->elements->child : NULL;
    for (sono_transmit *t = a->transmits; element; element = element->next, t++)
        SONO_TRY(sono_json_count(&t->element, element, 0, (double)a->probe.n_elements - 1,
                                 KEY("elements"), err));
    SONO_TRY(read_numbers(a, offsetof(sono_transmit, steer_rad), k->steer_rad, steepest_rad,
                          KEY("steer_rad"), err));
    SONO_TRY(read_numbers(a, offsetof(sono_transmit, elevation_rad), k->elevation_rad, steepest_rad,
                          KEY("elevation_rad"), err));
    SONO_TRY(read_table(a, k->source_m, read_source, KEY("source_m"), err));
    return read_firings(a, k, err);
}

static sono_status make_transmits(sono_acquisition *a, size_t n, size_t n_rows, sono_error *err)
{
    if (n < 1 || n > SONO_MAX_TRANSMITS || n * a->probe.n_elements > SONO_MAX_TRACES)
        return sono_refuse(
            err, "acquisition.transmits",
            "need 1 to %d transmits, and at most %d pairs of one and an element; got %zu",
            SONO_MAX_TRANSMITS, SONO_MAX_TRACES, n);
    if (n_rows > 1 && a->wave == SONO_WAVE_PULSE_ECHO)
        return sono_refuse(err, "axes",
                           "pulse_echo data is [position][sample], but a frame has %zu transmits; "
                           "name the axes, as in [\"position\", \"sample\"]",
                           n_rows);
    if (n_rows && n != n_rows)
        return sono_refuse(err, "acquisition.transmits",
                           "describes %zu transmits, but a frame has %zu%s", n, n_rows,
                           n == 1 ? "; if those are frames, name that axis \"frame\" in axes" : "");
    a->transmits = calloc(n, sizeof *a->transmits);
    if (!a->transmits)
        return sono_fail_memory(err);
    a->n_transmits = n;
    for (size_t t = 0; t < n; t++)
        a->transmits[t] = (sono_transmit){.t0_s = NAN, .element = t};
    return SONO_OK;
}

static sono_status settle_front(sono_acquisition *a, size_t transmit, sono_error *err)
{
    sono_transmit *t = &a->transmits[transmit];
    sono_front_settle(t, a, a->from_first_firing);
    if (a->wave == SONO_WAVE_POINT && a->probe.has_strips && t->strip.half_length_m == 0)
        return sono_refuse(err, KEY("apodization"),
                           "must say which strips send transmit %zu: they make a line through "
                           "source_m, so they must be parallel",
                           transmit);
    return SONO_OK;
}

sono_status sono_transmits_parse(sono_acquisition *a, const cJSON *json, const cJSON *t0_s,
                                 size_t n_rows, sono_error *err)
{
    keys k = {0};
    if (!json && !n_rows)
        return sono_acquisition_missing(err, a->json, "transmits", false);
    if (json) {
        SONO_TRY(sono_options_parse(&k, sono_transmit_options, NULL, json, KEY(""), err));
        a->wave = (sono_wave)(k.type + SONO_WAVE_SINGLE_ELEMENT);
        a->from_first_firing = k.time_zero == 1;
        SONO_TRY(check_keys(&k, a->wave, err));
        if (!a->probe.n_elements &&
            (a->wave == SONO_WAVE_SINGLE_ELEMENT || k.delays_s || k.apodization))
            return sono_acquisition_missing(err, a->json, "probe", false);
    }
    SONO_TRY(make_transmits(a, json ? count_transmits(a, &k, n_rows) : n_rows, n_rows, err));
    SONO_TRY(read_waves(a, &k, err));
    SONO_TRY(read_speeds(a, k.sound_speed_m_per_s, err));
    SONO_TRY(read_numbers(a, offsetof(sono_transmit, t0_s), t0_s, latest_start_s,
                          "acquisition.t0_s", err));
    sono_error unstated;
    if (sono_acquisition_need_geometry(a, &unstated) == SONO_OK)
        for (size_t t = 0; t < a->n_transmits; t++)
            SONO_TRY(settle_front(a, t, err));
    return SONO_OK;
}
