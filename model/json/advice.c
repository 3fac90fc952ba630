#include "model/json/advice.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "model/acquisition.h"

/* The values are placeholders, so that a snippet which is pasted as it is cannot run. */
static const struct {
    const char *key, *value;
} needed[] = {
    {"sample_rate_hz", "<Hz>"},
    {"demodulation_frequency_hz", "<Hz; 0 for analytic RF>"},
    {"center_frequency_hz", "<Hz>"},
    {"sound_speed_m_per_s", "<m/s>"},
    {"t0_s", "<s from the firing to the first sample>"},
    {"probe", "{\"n_elements\": <count>, \"pitch_m\": <m>}"},
    {"transmits", "{\"type\": \"plane\", \"steer_rad\": [<rad for each>]}"},
};

static bool is_lacking(const cJSON *json, const char *key, bool is_complex)
{
    const char *wave = cJSON_GetStringValue(sono_json_get_path(json, "transmits.type"));
    if (sono_json_get(json, key))
        return false;
    if (strcmp(key, "demodulation_frequency_hz") == 0)
        return is_complex;
    if (strcmp(key, "center_frequency_hz") == 0)
        return !is_complex && !sono_json_get(json, "demodulation_frequency_hz") &&
               !(wave && strcasecmp(wave, "none") == 0);
    return true;
}

static void append(char *text, size_t size, const char *separator, const char *more)
{
    const size_t at = strlen(text);
    snprintf(text + at, size - at, "%s%s", at ? separator : "", more);
}

void sono_acquisition_set_missing(sono_error *err, const cJSON *json, const char *key,
                                  bool is_complex)
{
    char others[160] = "", snippet[512] = "", text[128];
    for (size_t i = 0; i < SONO_COUNT(needed); i++) {
        const bool is_key = strcmp(needed[i].key, key) == 0;
        if (!is_key && !is_lacking(json, needed[i].key, is_complex))
            continue;
        if (!is_key)
            append(others, sizeof others, ", ", needed[i].key);
        snprintf(text, sizeof text, "\"%s\": %s", needed[i].key, needed[i].value);
        append(snippet, sizeof snippet, ", ", text);
    }
    snprintf(text, sizeof text, "acquisition.%s", key);
    sono_error_set(
        err, SONO_ERR_INPUT, text, "missing%s%s; give %s in the source's acquisition, as in {%s}",
        *others ? ", and an image also needs " : "", others, *others ? "them" : "it", snippet);
}

static bool fits(const cJSON *json, size_t n_transmits, size_t n_channels, bool is_complex)
{
    sono_acquisition *a = NULL;
    sono_error ignored;
    const bool is_fit = sono_acquisition_create(&a, json, n_transmits, n_channels, is_complex,
                                                &ignored) == SONO_OK &&
                        a->probe.n_elements;
    sono_acquisition_destroy(&a);
    return is_fit;
}

void sono_acquisition_suggest_axes(sono_error *err, const cJSON *json, const sono_format *format)
{
    /* Where the transmits and the channels are, with the most usual orders first. */
    static const size_t orders[][2] = {{0, 2}, {2, 1}, {1, 0}, {1, 2}, {2, 0}};
    const size_t lengths[] = {format->n_transmits, format->n_channels, format->n_samples};
    for (size_t i = 0; err->status == SONO_ERR_INPUT && i < SONO_COUNT(orders); i++) {
        const size_t transmit = orders[i][0], channel = orders[i][1];
        if (lengths[3 - transmit - channel] == 1 ||
            !fits(json, lengths[transmit], lengths[channel], sono_dtype_is_complex(format->dtype)))
            continue;
        const char *names[] = {"sample", "sample", "sample"};
        names[transmit] = "transmit";
        names[channel] = "channel";
        const size_t at = strcspn(err->message, ";");
        snprintf(err->message + at, sizeof err->message - at,
                 "; a frame of [%zu, %zu, %zu] would fit with \"axes\": [\"%s\", \"%s\", \"%s\"]",
                 lengths[0], lengths[1], lengths[2], names[0], names[1], names[2]);
        return;
    }
}
