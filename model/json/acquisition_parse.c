/* A config's `acquisition`, read and checked against the shape of its frames. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/free_bytes.h"
#include "model/json/advice.h"
#include "model/json/probe_names.h"
#include "model/keys.h"
#include "model/refraction/wedge.h"
#include "model/transmits/transmits.h"

typedef struct {
    double sample_rate_hz, center_frequency_hz, sound_speed_m_per_s, frame_rate_hz;
    double demodulation_frequency_hz, lens_delay_s;
    int iq_phase_zero;
    const cJSON *t0_s, *probe, *transmits, *channel_elements, *pairs, *wedge;
    const cJSON *field_of_view_m, *optical_wavelengths_m;
} keys;

static const char *const phase_zero_names[] = {"first_sample", "flight_time", NULL};

const sono_option sono_acquisition_options[] = {
    {SONO_OPTION(keys, sample_rate_hz), .def = NAN, .min = 1e3, .max = 1e12,
     .help = "samples a second"},
    {SONO_OPTION(keys, center_frequency_hz), .def = NAN, .min = 1e3, .max = 1e11,
     .help = "the pulse's centre frequency"},
    {SONO_OPTION(keys, sound_speed_m_per_s), .live = true, .def = NAN, .min = 50, .max = 25000,
     .help = "the speed of sound in the medium"},
    {SONO_OPTION(keys, t0_s), .live = true, .json_types = "number array",
     .help = "flight time of the first sample; one number, or one for each transmit\n"
             "See docs/reference/time-zero.md."},
    {SONO_OPTION(keys, lens_delay_s), .def = NAN, .min = -1e-4, .max = 1e-4,
     .help = "an echo's time in the probe's lens, out and back, that t0_s has had taken off\n"
             "It moves nothing until a layer with `lens` takes its place."},
    {SONO_OPTION(keys, probe), .json_types = "object string", .members = sono_probe_options,
     .help = "where the elements are, or the name of a probe such as L11-5v"},
    {SONO_OPTION(keys, transmits), .json_types = "object", .members = sono_transmit_options,
     .help = "the waves that were sent"},
    {SONO_OPTION(keys, wedge), .json_types = "object", .members = sono_wedge_options,
     .help = "a wedge or water path before the medium; beamform refracts through it, unless it "
             "has layers or tables\n"
             "The acquisition's own sound speed is then the part's. null gives straight rays."},
    {SONO_OPTION(keys, channel_elements), .json_types = "array",
     .help = "the element on each channel, once or for each transmit; null = unused"},
    {SONO_OPTION(keys, pairs), .json_types = "array",
     .help = "instead of channel_elements: [transmit, element] for each trace, as in a half "
             "matrix"},
    {SONO_OPTION(keys, field_of_view_m), .json_types = "array",
     .help = "what the default grid covers: the first and last x, then y, then z"},
    {SONO_OPTION(keys, optical_wavelengths_m), .json_types = "number array",
     .help = "photoacoustics: the light of consecutive frames, in turn; kept with recordings"},
    {SONO_OPTION(keys, frame_rate_hz), .def = NAN, .min = 1e-6, .max = 1e9,
     .help = "whole frames a second, not pulses"},
    {SONO_OPTION(keys, demodulation_frequency_hz), .def = NAN, .min = 0, .max = 1e11,
     .help = "complex samples: the frequency that was mixed away; 0 for analytic RF\n"
             "IQ is the analytic signal times exp(-j 2 pi f t). Beamforming restores that phase, "
             "so a zero-phase pulse has phase 0 at its scatterer."},
    {SONO_OPTION(keys, iq_phase_zero), .choices = phase_zero_names,
     .help = "complex samples: when the mixer's phase was 0"},
    {0},
};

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

static const cJSON *first_row(const cJSON *table)
{
    return cJSON_IsArray(table->child) ? table->child : table;
}

static sono_status read_channel_elements(sono_acquisition *a, const cJSON *table, sono_error *err)
{
    static const char key[] = "acquisition.channel_elements";
    const cJSON *row = first_row(table);
    bool shared = row == table;
    size_t n_channels = a->n_traces / a->n_transmits;
    if (!shared && sono_json_length(table) != a->n_transmits)
        return sono_refuse(err, key, "has %zu rows, but a frame has %zu transmits",
                           sono_json_length(table), a->n_transmits);
    for (sono_pair *to = a->traces; to < a->traces + a->n_traces; row = shared ? row : row->next) {
        if (!cJSON_IsArray(row) || sono_json_length(row) != n_channels)
            return sono_refuse(err, key, "lists %zu channels, but a frame has %zu",
                               sono_json_length(row), n_channels);
        for (const cJSON *item = row->child; item; item = item->next, to++)
            if (cJSON_IsNull(item))
                to->element = SONO_NO_ELEMENT;
            else
                SONO_TRY(sono_json_count(&to->element, item, 0, (double)a->probe.n_elements - 1,
                                         key, err));
    }
    return SONO_OK;
}

static size_t count_traces(const sono_acquisition *a, const keys *k)
{
    if (k->pairs)
        return sono_json_length(k->pairs);
    return a->n_transmits * (k->channel_elements ? sono_json_length(first_row(k->channel_elements))
                                                 : a->probe.n_elements);
}

static sono_status read_traces(sono_acquisition *a, const keys *k, size_t n_rows, size_t n_channels,
                               sono_error *err)
{
    size_t n_elements = a->probe.n_elements;
    a->has_pairs = k->pairs;
    a->is_dense = !k->pairs && !k->channel_elements;
    if (k->pairs && k->channel_elements)
        return sono_refuse(err, "acquisition", "give pairs or channel_elements, not both");
    if (!n_elements && !(a->is_dense && n_channels))
        return sono_acquisition_missing(err, a->json, "probe", false);
    if (a->is_dense && n_channels && n_elements && n_channels != n_elements)
        return sono_refuse(
            err, "acquisition.probe",
            "has %zu elements, but a frame has %zu channels; name the array's axes in "
            "axes if they are in another order, or else give channel_elements",
            n_elements, n_channels);
    a->n_traces = n_channels ? n_rows * n_channels : count_traces(a, k);
    if (a->n_traces < 1 || a->n_traces > SONO_MAX_TRACES)
        return sono_refuse(err, "acquisition", "need 1 to %d traces, got %zu", SONO_MAX_TRACES,
                           a->n_traces);
    SONO_TRY(
        sono_host_check_free_bytes(a->n_traces, sizeof *a->traces, "acquisition", "traces", err));
    a->traces = calloc(a->n_traces, sizeof *a->traces);
    if (!a->traces)
        return sono_fail_memory(err);
    if (k->pairs)
        return read_pairs(a, k->pairs, err);
    size_t per_transmit = a->n_traces / a->n_transmits;
    for (size_t i = 0; i < a->n_traces; i++)
        a->traces[i] = (sono_pair){i / per_transmit, i % per_transmit};
    return k->channel_elements ? read_channel_elements(a, k->channel_elements, err) : SONO_OK;
}

static sono_status check_mixer(const keys *k, bool is_complex, sono_error *err)
{
    static const char key[] = "acquisition.demodulation_frequency_hz";
    double mixer_hz = k->demodulation_frequency_hz;
    if (!is_complex && !isnan(mixer_hz))
        return sono_refuse(err, key,
                           "is for complex samples, and these are real; for I, Q pairs name an "
                           "axis \"iq\" in axes");
    if (mixer_hz > 0 && mixer_hz < 1e3)
        return sono_refuse(err, key, "need 0, or 1000 Hz or more, got %g", mixer_hz);
    return SONO_OK;
}

static sono_status read_field_of_view(sono_acquisition *a, const cJSON *list, sono_error *err)
{
    double ends_m[6];
    SONO_TRY(sono_json_numbers(ends_m, SONO_COUNT(ends_m), list, SONO_MAX_DISTANCE_M,
                               "acquisition.field_of_view_m", err));
    a->has_field_of_view = true;
    a->field_of_view_m = sono_box_empty();
    for (size_t end = 0; end < 2; end++)
        sono_box_add(&a->field_of_view_m,
                     (sono_point){ends_m[end], ends_m[2 + end], ends_m[4 + end]});
    return SONO_OK;
}

static sono_status check_light(const cJSON *json, sono_error *err)
{
    bool is_list = cJSON_IsArray(json);
    double ignored;
    for (const cJSON *item = is_list ? json->child : json; item; item = is_list ? item->next : NULL)
        SONO_TRY(sono_json_number(&ignored, item, SONO_LEAST_LIGHT_M, SONO_MOST_LIGHT_M,
                                  "acquisition.optical_wavelengths_m", err));
    return SONO_OK;
}

/* Its positions may lie along a frame's transmit axis, its channel axis, or as a raster's do, both.
 */
static bool is_pulse_echo(const cJSON *transmits)
{
    const char *type = cJSON_GetStringValue(sono_json_get(transmits, "type"));
    return type && strcmp(type, "pulse_echo") == 0;
}

static sono_status read_all(sono_acquisition *a, cJSON *json, size_t n_rows, size_t n_channels,
                            bool is_complex, sono_error *err)
{
    keys k;
    SONO_TRY(sono_options_parse(&k, sono_acquisition_options, NULL, json, "acquisition.", err));
    if (isnan(k.sample_rate_hz))
        return sono_acquisition_missing(err, json, "sample_rate_hz", is_complex);
    if (is_complex && isnan(k.demodulation_frequency_hz))
        return sono_acquisition_missing(err, json, "demodulation_frequency_hz", is_complex);
    SONO_TRY(sono_acquisition_check_members(json, is_complex, err));
    SONO_TRY(check_mixer(&k, is_complex, err));
    *a = (sono_acquisition){.json = json,
                            .sample_rate_hz = k.sample_rate_hz,
                            .center_frequency_hz = k.center_frequency_hz,
                            .sound_speed_m_per_s = k.sound_speed_m_per_s,
                            .frame_rate_hz = k.frame_rate_hz,
                            .demodulation_frequency_hz = k.demodulation_frequency_hz,
                            .lens_delay_s = k.lens_delay_s,
                            .phase_from_flight_time = k.iq_phase_zero == 1,
                            .probe.width_m = NAN};
    if (k.wedge)
        SONO_TRY(sono_wedge_check(k.wedge, err));
    if (k.field_of_view_m)
        SONO_TRY(read_field_of_view(a, k.field_of_view_m, err));
    SONO_TRY(check_light(k.optical_wavelengths_m, err));
    if (k.probe)
        SONO_TRY(sono_probe_parse(&a->probe, k.probe, err));
    bool has_position_rows = n_rows > 1 && is_pulse_echo(k.transmits) &&
                             (n_channels == 1 || n_rows * n_channels == a->probe.n_elements);
    if (has_position_rows) {
        n_channels *= n_rows;
        n_rows = 1;
    }
    SONO_TRY(sono_transmits_parse(a, k.transmits, k.t0_s, k.pairs ? 0 : n_rows, err));
    SONO_TRY(read_traces(a, &k, n_rows, n_channels, err));
    a->has_pairs |= has_position_rows;
    SONO_TRY(sono_wedge_place_probe(a, k.wedge, err));
    return SONO_OK;
}

/* Recordings keep the JSON, and whatever reads them expects these names as the manual spells them.
 */
static void lower_choices(cJSON *json)
{
    static const char *const paths[] = {"transmits.type", "transmits.time_zero", "iq_phase_zero"};
    for (size_t i = 0; i < SONO_COUNT(paths); i++)
        for (char *c = cJSON_GetStringValue(sono_json_get_path(json, paths[i])); c && *c; c++)
            *c = (char)tolower((unsigned char)*c);
}

sono_status sono_acquisition_create(sono_acquisition **out, const cJSON *json, size_t n_rows,
                                    size_t n_channels, bool is_complex, sono_error *err)
{
    sono_acquisition *a = calloc(1, sizeof *a);
    if (!a)
        return sono_fail_memory(err);
    cJSON *own = cJSON_Duplicate(json, true);
    lower_choices(own);
    sono_status status = json && !own ? sono_fail_memory(err) : sono_probe_expand_name(own, err);
    if (status == SONO_OK)
        status = read_all(a, own, n_rows, n_channels, is_complex, err);
    a->json = own;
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
    sono_probe_destroy(&a->probe);
    for (size_t t = 0; t < a->n_transmits; t++) {
        free(a->transmits[t].delays_s);
        free(a->transmits[t].apodization);
    }
    free(a->transmits);
    free(a->traces);
    cJSON_Delete(a->json);
    free(a);
    *acquisition = NULL;
}
