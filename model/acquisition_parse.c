/* A config's `acquisition`, read and checked against the shape of its frames. */
#include <math.h>
#include <stdlib.h>

#include "model/acquisition.h"
#include "model/keys.h"

typedef struct {
    size_t n_elements;
    double pitch_m, width_m;
    const cJSON *positions_m, *normals;
} probe_keys;

static const sono_option probe_options[] = {
    {SONO_OPTION(probe_keys, n_elements), .min = 1, .max = SONO_MAX_ELEMENTS,
     .help = "elements of a linear probe, centred on the origin"},
    {SONO_OPTION(probe_keys, pitch_m), .def = NAN, .min = 1e-6, .max = 0.05,
     .help = "distance between their centres"},
    {SONO_OPTION(probe_keys, width_m), .def = NAN, .min = 1e-6, .max = 0.05,
     .help = "width of an element, kept with recordings"},
    {SONO_OPTION(probe_keys, positions_m), .json_types = "array",
     .help = "[x, y, z] of each element, instead of a pitch"},
    {SONO_OPTION(probe_keys, normals), .json_types = "array",
     .help = "the way each element faces; default [0, 0, 1]"},
    {0},
};

typedef struct {
    int type, time_zero;
    const cJSON *elements, *steer_rad, *elevation_rad;
} transmit_keys;

static const char *const wave_names[] = {"single_element", "plane", NULL};
static const char *const time_zero_names[] = {"origin", "first_firing", NULL};

static const sono_option transmit_options[] = {
    {SONO_OPTION(transmit_keys, type), .required = true, .choices = wave_names,
     .help = "the kind of wave"},
    {SONO_OPTION(transmit_keys, elements), .json_types = "array",
     .help = "single_element: the element of each transmit; default all, in order"},
    {SONO_OPTION(transmit_keys, steer_rad), .json_types = "number array",
     .help = "plane: the angle of each transmit, positive towards +x"},
    {SONO_OPTION(transmit_keys, elevation_rad), .json_types = "number array",
     .help = "plane: the angle towards +y; default 0"},
    {SONO_OPTION(transmit_keys, time_zero), .choices = time_zero_names,
     .help = "time counts from the front crossing the origin, or from the first element firing"},
    {0},
};

typedef struct {
    double sample_rate_hz, center_frequency_hz, sound_speed_m_per_s, frame_rate_hz;
    double demodulation_frequency_hz;
    int iq_phase_zero;
    const cJSON *t0_s, *probe, *transmits, *pairs;
} keys;

static const char *const phase_zero_names[] = {"first_sample", "flight_time", NULL};

const sono_option sono_acquisition_options[] = {
    {SONO_OPTION(keys, sample_rate_hz), .def = NAN, .min = 1e3, .max = 1e12,
     .help = "samples a second"},
    {SONO_OPTION(keys, center_frequency_hz), .def = NAN, .min = 1e3, .max = 1e11,
     .help = "of the pulse"},
    {SONO_OPTION(keys, sound_speed_m_per_s), .def = NAN, .min = 50, .max = 25000,
     .help = "in the medium"},
    {SONO_OPTION(keys, t0_s), .json_types = "number array",
     .help = "flight time of the first sample; one number, or one for each transmit"},
    {SONO_OPTION(keys, probe), .json_types = "object", .members = probe_options,
     .help = "where the elements are"},
    {SONO_OPTION(keys, transmits), .json_types = "object", .members = transmit_options,
     .help = "the waves that were sent"},
    {SONO_OPTION(keys, pairs), .json_types = "array",
     .help = "[transmit, element] for each trace, as in a half matrix"},
    {SONO_OPTION(keys, frame_rate_hz), .def = NAN, .min = 1e-6, .max = 1e9,
     .help = "whole frames a second, not pulses"},
    {SONO_OPTION(keys, demodulation_frequency_hz), .def = NAN, .min = 0, .max = 1e11,
     .help = "complex samples: the frequency that was mixed away; 0 for analytic RF"},
    {SONO_OPTION(keys, iq_phase_zero), .choices = phase_zero_names,
     .help = "complex samples: when the mixer's phase was 0"},
    {0},
};

static sono_status read_points(sono_point *out, size_t n, const cJSON *list, const char *key,
                               sono_error *err)
{
    if (sono_json_length(list) != n)
        return sono_refuse(err, key, "lists %zu elements, but the probe has %zu",
                           sono_json_length(list), n);
    for (const cJSON *item = list->child; item; item = item->next) {
        double xyz[3];
        SONO_TRY(sono_json_numbers(xyz, 3, item, SONO_MAX_DISTANCE_M, key, err));
        *out++ = (sono_point){xyz[0], xyz[1], xyz[2]};
    }
    return SONO_OK;
}

static sono_status read_normals(sono_probe *probe, const cJSON *list, sono_error *err)
{
    static const char key[] = "acquisition.probe.normals";
    SONO_TRY(read_points(probe->normals, probe->n_elements, list, key, err));
    for (size_t e = 0; e < probe->n_elements; e++) {
        sono_point *u = &probe->normals[e];
        double length = sqrt(u->x * u->x + u->y * u->y + u->z * u->z);
        if (length == 0)
            return sono_refuse(err, key, "element %zu faces no way", e);
        *u = (sono_point){u->x / length, u->y / length, u->z / length};
    }
    return SONO_OK;
}

static sono_status read_probe(sono_probe *probe, const cJSON *json, sono_error *err)
{
    probe_keys k;
    SONO_TRY(sono_options_parse(&k, probe_options, NULL, json, "acquisition.probe.", err));
    if (k.positions_m && !isnan(k.pitch_m))
        return sono_refuse(err, "acquisition.probe", "give pitch_m or positions_m, not both");
    if (!k.positions_m && (isnan(k.pitch_m) || !k.n_elements))
        return sono_refuse(
            err, k.n_elements ? "acquisition.probe.pitch_m" : "acquisition.probe.n_elements",
            "missing (a probe is n_elements with pitch_m, or positions_m)");
    size_t n = k.n_elements ? k.n_elements : sono_json_length(k.positions_m);
    if (n < 1 || n > SONO_MAX_ELEMENTS)
        return sono_refuse(err, "acquisition.probe.positions_m", "need 1 to %d elements, got %zu",
                           SONO_MAX_ELEMENTS, n);
    *probe =
        (sono_probe){n, calloc(n, sizeof(sono_point)), calloc(n, sizeof(sono_point)), k.width_m};
    if (!probe->positions_m || !probe->normals)
        return sono_fail_memory(err);
    for (size_t e = 0; e < n; e++) {
        probe->positions_m[e].x = ((double)e - 0.5 * (double)(n - 1)) * k.pitch_m;
        probe->normals[e].z = 1;
    }
    if (k.positions_m)
        SONO_TRY(read_points(probe->positions_m, n, k.positions_m, "acquisition.probe.positions_m",
                             err));
    return k.normals ? read_normals(probe, k.normals, err) : SONO_OK;
}

/* One number for all transmits, or one each, into the double at `offset` of each. */
static sono_status read_per_transmit(sono_acquisition *a, size_t offset, const cJSON *json,
                                     double limit, const char *key, sono_error *err)
{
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

static sono_status count_transmits(size_t *out, const sono_acquisition *a, const transmit_keys *k,
                                   size_t n_rows, sono_error *err)
{
    if (a->wave == SONO_WAVE_PLANE) {
        if (k->elements)
            return sono_refuse(err, "acquisition.transmits.elements", "is not for plane waves");
        if (!k->steer_rad)
            return sono_refuse(err, "acquisition.transmits.steer_rad",
                               "missing (the angle of each plane wave; [0] if unsteered)");
        *out = cJSON_IsArray(k->steer_rad)       ? sono_json_length(k->steer_rad)
               : cJSON_IsArray(k->elevation_rad) ? sono_json_length(k->elevation_rad)
                                                 : SONO_MAX(n_rows, 1);
        return SONO_OK;
    }
    if (k->steer_rad || k->elevation_rad)
        return sono_refuse(err,
                           k->steer_rad ? "acquisition.transmits.steer_rad"
                                        : "acquisition.transmits.elevation_rad",
                           "is only for plane waves");
    if (!a->probe.n_elements)
        return sono_refuse(err, "acquisition.probe", "missing (single_element transmits need it)");
    *out = k->elements ? sono_json_length(k->elements) : a->probe.n_elements;
    return SONO_OK;
}

/* n_rows is the number of transmits that the data has, or 0 if its shape does not say. */
static sono_status read_transmits(sono_acquisition *a, const keys *all, size_t n_rows,
                                  sono_error *err)
{
    static const double steepest_rad = 1.57;
    transmit_keys k = {0};
    size_t n = n_rows;
    if (all->transmits) {
        SONO_TRY(sono_options_parse(&k, transmit_options, NULL, all->transmits,
                                    "acquisition.transmits.", err));
        a->wave = (sono_wave)(k.type + SONO_WAVE_SINGLE_ELEMENT);
        a->time_from_first_firing = k.time_zero == 1;
        SONO_TRY(count_transmits(&n, a, &k, n_rows, err));
    } else if (!n) {
        return sono_refuse(err, "acquisition.transmits", "missing (the waves that were sent)");
    }
    if (n < 1 || n > SONO_MAX_TRANSMITS)
        return sono_refuse(err, "acquisition.transmits", "need 1 to %d transmits, got %zu",
                           SONO_MAX_TRANSMITS, n);
    if (n_rows && n != n_rows)
        return sono_refuse(err, "acquisition.transmits",
                           "describes %zu transmits, but a frame has %zu", n, n_rows);
    if (!(a->transmits = calloc(n, sizeof *a->transmits)))
        return sono_fail_memory(err);
    a->n_transmits = n;

    const cJSON *element = k.elements ? k.elements->child : NULL;
    for (size_t t = 0; t < n; t++) {
        a->transmits[t] = (sono_transmit){.t0_s = NAN, .element = t};
        if (!element)
            continue;
        SONO_TRY(sono_json_count(&a->transmits[t].element, element, 0,
                                 (double)a->probe.n_elements - 1, "acquisition.transmits.elements",
                                 err));
        element = element->next;
    }
    if (k.steer_rad)
        SONO_TRY(read_per_transmit(a, offsetof(sono_transmit, steer_rad), k.steer_rad, steepest_rad,
                                   "acquisition.transmits.steer_rad", err));
    if (k.elevation_rad)
        SONO_TRY(read_per_transmit(a, offsetof(sono_transmit, elevation_rad), k.elevation_rad,
                                   steepest_rad, "acquisition.transmits.elevation_rad", err));
    return all->t0_s ? read_per_transmit(a, offsetof(sono_transmit, t0_s), all->t0_s, 1,
                                         "acquisition.t0_s", err)
                     : SONO_OK;
}

static sono_status read_pairs(sono_acquisition *a, const cJSON *pairs, sono_error *err)
{
    static const char key[] = "acquisition.pairs";
    if (sono_json_length(pairs) != a->n_traces)
        return sono_refuse(err, key, "lists %zu traces, but a frame has %zu",
                           sono_json_length(pairs), a->n_traces);
    sono_pair *to = a->traces;
    for (const cJSON *pair = pairs->child; pair; pair = pair->next, to++) {
        if (!cJSON_IsArray(pair) || sono_json_length(pair) != 2)
            return sono_json_mismatch(err, key, "[transmit, element]", pair);
        SONO_TRY(
            sono_json_count(&to->transmit, pair->child, 0, (double)a->n_transmits - 1, key, err));
        SONO_TRY(sono_json_count(&to->element, pair->child->next, 0,
                                 (double)a->probe.n_elements - 1, key, err));
    }
    return SONO_OK;
}

static sono_status read_traces(sono_acquisition *a, const cJSON *pairs, size_t n_rows,
                               size_t n_channels, sono_error *err)
{
    size_t n_elements = a->probe.n_elements;
    if (!n_elements && (pairs || !n_channels))
        return sono_refuse(err, "acquisition.probe", "missing (where the elements are)");
    if (!pairs && n_channels && n_elements && n_channels != n_elements)
        return sono_refuse(err, "acquisition.probe",
                           "has %zu elements, but a frame has %zu channels", n_elements,
                           n_channels);
    a->has_pairs = pairs;
    a->n_traces = n_channels ? n_rows * n_channels
                  : pairs    ? sono_json_length(pairs)
                             : a->n_transmits * n_elements;
    if (a->n_traces < 1 || SONO_MAX(a->n_traces, a->n_transmits * n_elements) > SONO_MAX_TRACES)
        return sono_refuse(err, "acquisition", "need 1 to %d pairs of a transmit and an element",
                           SONO_MAX_TRACES);
    if (!(a->traces = calloc(a->n_traces, sizeof *a->traces)))
        return sono_fail_memory(err);
    if (pairs)
        return read_pairs(a, pairs, err);
    size_t per_transmit = a->n_traces / a->n_transmits;
    for (size_t i = 0; i < a->n_traces; i++)
        a->traces[i] = (sono_pair){i / per_transmit, i % per_transmit};
    return SONO_OK;
}

static sono_status read_all(sono_acquisition *a, const cJSON *json, size_t n_rows,
                            size_t n_channels, bool is_complex, sono_error *err)
{
    keys k;
    SONO_TRY(sono_options_parse(&k, sono_acquisition_options, NULL, json, "acquisition.", err));
    if (isnan(k.sample_rate_hz))
        return sono_refuse(err, "acquisition.sample_rate_hz", "missing (the sample rate)");
    if (is_complex == (bool)isnan(k.demodulation_frequency_hz))
        return sono_refuse(err, "acquisition.demodulation_frequency_hz",
                           is_complex ? "missing (complex samples need it; 0 for analytic RF)"
                                      : "is for complex samples, and these are real; for I, Q "
                                        "pairs name an axis \"iq\" in axes");
    *a = (sono_acquisition){.sample_rate_hz = k.sample_rate_hz,
                            .center_frequency_hz = k.center_frequency_hz,
                            .sound_speed_m_per_s = k.sound_speed_m_per_s,
                            .frame_rate_hz = k.frame_rate_hz,
                            .demodulation_frequency_hz = k.demodulation_frequency_hz,
                            .phase_from_flight_time = k.iq_phase_zero == 1,
                            .probe.width_m = NAN};
    if (k.probe)
        SONO_TRY(read_probe(&a->probe, k.probe, err));
    SONO_TRY(read_transmits(a, &k, k.pairs ? 0 : n_rows, err));
    SONO_TRY(read_traces(a, k.pairs, n_rows, n_channels, err));
    a->json = cJSON_Duplicate(json, true);
    return a->json ? SONO_OK : sono_fail_memory(err);
}

sono_status sono_acquisition_create(sono_acquisition **out, const cJSON *json, size_t n_rows,
                                    size_t n_channels, bool is_complex, sono_error *err)
{
    sono_acquisition *a = calloc(1, sizeof *a);
    if (!a)
        return sono_fail_memory(err);
    sono_status status = read_all(a, json, n_rows, n_channels, is_complex, err);
    if (status != SONO_OK)
        sono_acquisition_destroy(&a);
    *out = a;
    return status;
}

void sono_acquisition_destroy(sono_acquisition **acquisition)
{
    sono_acquisition *a = *acquisition;
    if (!a)
        return;
    free(a->probe.positions_m);
    free(a->probe.normals);
    free(a->transmits);
    free(a->traces);
    cJSON_Delete(a->json);
    free(a);
    *acquisition = NULL;
}
