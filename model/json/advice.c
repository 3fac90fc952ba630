#include "model/json/advice.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/text/append.h"
#include "model/keys.h"

typedef struct {
    const cJSON *json;
    bool is_complex, needs_frame_rate;
    const char *first; /* the key that was asked for; NULL stands for the first that is missing */

    char key[64], others[224];
    char snippet[720]; /* Its values are placeholders, so it cannot run until they are filled in. */
} missing_keys;

static const struct {
    const char *type, *key, *value;
    bool is_required;
} waves[] = {
    {"plane", "steer_rad", "[<rad for each>]", true},
    {"point", "source_m", "[<[x, y, z] for each>]", true},
    {"delays", "delays_s", "[<[s for each element] for each>]", true},
    {"single_element", "elements", NULL, false},
};

static void list_key(missing_keys *m, const char *key)
{
    if (!*m->key && (!m->first || strcmp(key, m->first) == 0))
        snprintf(m->key, sizeof m->key, "%s", key);
    else
        SONO_APPEND(m->others, "%s%s", *m->others ? ", " : "", key);
}

static void show(missing_keys *m, const char *key, const char *value)
{
    const bool is_first = !*m->snippet || m->snippet[strlen(m->snippet) - 1] == '{';
    SONO_APPEND(m->snippet, "%s\"%s\": %s", is_first ? "" : ", ", key, value);
}

static void need(missing_keys *m, const char *key, const char *value)
{
    if (sono_json_get(m->json, key) && !(m->first && strcmp(key, m->first) == 0))
        return;
    list_key(m, key);
    show(m, key, value);
}

typedef struct {
    const char *key, *value; /* The key is NULL if it is not needed. */
} member;

/* The snippet repeats the object's short members, so that it can take the object's place. */
static void need_members(missing_keys *m, const char *name, const member *members, size_t n)
{
    const cJSON *object = sono_json_get(m->json, name);
    bool is_open = false;
    for (size_t i = 0; i < n; i++) {
        if (!members[i].key || sono_json_get(object, members[i].key))
            continue;
        char text[64];
        snprintf(text, sizeof text, "%s.%s", name, members[i].key);
        if (object || !is_open)
            list_key(m, object ? text : name);
        if (!is_open)
            show(m, name, "{");
        show(m, members[i].key, members[i].value);
        is_open = true;
    }
    if (!is_open)
        return;
    enum { ROOM_FOR_THE_REST = 240 };
    char value[128];
    for (cJSON *given = object ? object->child : NULL; given; given = given->next)
        if (strlen(m->snippet) + sizeof value + ROOM_FOR_THE_REST < sizeof m->snippet &&
            cJSON_PrintPreallocated(given, value, sizeof value, false))
            show(m, given->string, value);
    SONO_APPEND(m->snippet, "}");
}

/* Anything else is refused for what it is, such as a key that is spelt wrongly. */
static bool is_absent_or_well_formed(const cJSON *object, const sono_option *options)
{
    if (!cJSON_IsObject(object))
        return !object;
    for (const cJSON *given = object->child; given; given = given->next)
        if (!sono_option_find(options, given->string, strlen(given->string)))
            return false;
    return true;
}

static void need_probe(missing_keys *m)
{
    const cJSON *probe = sono_json_get(m->json, "probe");
    if (!is_absent_or_well_formed(probe, sono_probe_options))
        return;
    const bool is_placed = sono_json_get(probe, "positions_m") || sono_json_get(probe, "raster") ||
                           sono_json_get(probe, "name");
    const bool has_strips = sono_json_get(probe, "length_m") || sono_json_get(probe, "along");
    const member members[] = {{is_placed ? NULL : "n_elements", "<count>"},
                              {is_placed ? NULL : "pitch_m", "<m>"},
                              {has_strips ? "length_m" : NULL, "<m>"},
                              {has_strips ? "along" : NULL, "[<[x, y, z] for each>]"}};
    need_members(m, "probe", members, SONO_COUNT(members));
}

static bool has_type(const cJSON *json, const char *type)
{
    const char *given = cJSON_GetStringValue(sono_json_get_path(json, "transmits.type"));
    return given && strcasecmp(given, type) == 0;
}

/* Without a type, the other keys show which is meant. With none of those, it offers plane waves. */
static void need_transmits(missing_keys *m)
{
    const cJSON *transmits = sono_json_get(m->json, "transmits");
    if (!is_absent_or_well_formed(transmits, sono_transmit_options))
        return;
    const bool is_typed = sono_json_get(transmits, "type");
    size_t i = 0;
    while (i < SONO_COUNT(waves) && !(is_typed ? has_type(m->json, waves[i].type)
                                               : sono_json_get(transmits, waves[i].key) != NULL))
        i++;
    if (i == SONO_COUNT(waves) && is_typed)
        return;
    i %= SONO_COUNT(waves);
    char type[32];
    snprintf(type, sizeof type, "\"%s\"", waves[i].type);
    const member members[] = {{"type", type},
                              {waves[i].is_required ? waves[i].key : NULL, waves[i].value}};
    need_members(m, "transmits", members, SONO_COUNT(members));
}

/* NULL if that depends on keys that the user has yet to give, or may not know of. */
static const char *name_time_zero(const cJSON *json)
{
    const char *stated = cJSON_GetStringValue(sono_json_get_path(json, "transmits.time_zero"));
    if (has_type(json, "none"))
        return "the flash";
    if (has_type(json, "single_element") || has_type(json, "pulse_echo"))
        return "the firing";
    if (stated && strcasecmp(stated, "first_firing") == 0)
        return "the first element's firing";
    if (has_type(json, "delays"))
        return "the zero of the delays";
    return stated ? "the wave crossing the origin" : NULL;
}

static bool needs_center_frequency(const missing_keys *m)
{
    const cJSON *probe = sono_json_get(m->json, "probe");
    const cJSON *mixer = sono_json_get(m->json, "demodulation_frequency_hz");
    if (m->first && strcmp(m->first, "center_frequency_hz") == 0)
        return true;
    if (has_type(m->json, "none") || cJSON_IsString(probe) || sono_json_get(probe, "name"))
        return false;
    return mixer ? cJSON_GetNumberValue(mixer) == 0 : !m->is_complex;
}

static void find_missing(missing_keys *m)
{
    const char *zero = name_time_zero(m->json);
    char start[112];
    snprintf(start, sizeof start, "<s from %s to the first sample%s>", zero ? zero : "time zero",
             has_type(m->json, "none") ? "" : ", less the pulse's delay");
    need(m, "sample_rate_hz", "<Hz>");
    if (m->is_complex)
        need(m, "demodulation_frequency_hz", "<Hz; 0 for analytic RF>");
    if (needs_center_frequency(m))
        need(m, "center_frequency_hz", "<Hz>");
    need(m, "sound_speed_m_per_s", "<m/s>");
    need(m, "t0_s", start);
    need_probe(m);
    need_transmits(m);
    if (m->needs_frame_rate)
        need(m, "frame_rate_hz", "<whole frames a second>");
}

/* What the snippet's transmits and t0_s leave unsaid. */
static void explain(sono_error *err, const cJSON *json)
{
    if (!sono_json_get_path(json, "transmits.type"))
        SONO_APPEND(err->message, " Transmits are plane, point (focused or diverging), "
                                  "single_element (full matrix), delays, pulse_echo or none "
                                  "(photoacoustic).");
    if (!sono_json_get(json, "t0_s") && !name_time_zero(json))
        SONO_APPEND(err->message, " Time zero is when the wave crosses the origin, unless "
                                  "transmits.time_zero is \"first_firing\".");
}

static void append_snippet(sono_error *err, const missing_keys *m)
{
    SONO_APPEND(err->message, " Add to the source's acquisition (--acquisition), as in {%s}",
                m->snippet);
}

static sono_status refuse(const missing_keys *m, sono_error *err)
{
    sono_error_set(err, SONO_ERR_INPUT, NULL, "acquisition.%s: missing%s%s.",
                   *m->key ? m->key : m->first, *m->others ? ", and an image also needs " : "",
                   m->others);
    explain(err, m->json);
    append_snippet(err, m);
    return SONO_ERR_INPUT;
}

void sono_acquisition_set_missing(sono_error *err, const cJSON *json, const char *key,
                                  bool is_complex)
{
    missing_keys m = {.json = json, .is_complex = is_complex, .first = key};
    find_missing(&m);
    refuse(&m, err);
}

sono_status sono_acquisition_check_members(const cJSON *json, bool is_complex, sono_error *err)
{
    missing_keys inner = {.json = json};
    if (sono_json_get(json, "probe"))
        need_probe(&inner);
    if (sono_json_get(json, "transmits"))
        need_transmits(&inner);
    return *inner.key ? sono_acquisition_missing(err, json, inner.key, is_complex) : SONO_OK;
}

sono_status sono_acquisition_check_for_velocity(const cJSON *json, bool is_complex, sono_error *err)
{
    missing_keys m = {.json = json, .is_complex = is_complex, .needs_frame_rate = true};
    if (!cJSON_IsObject(json) || sono_json_get(json, "frame_rate_hz") ||
        !is_absent_or_well_formed(json, sono_acquisition_options))
        return SONO_OK;
    find_missing(&m);
    return *m.others ? refuse(&m, err) : SONO_OK;
}

void sono_acquisition_add_missing(sono_error *err, const cJSON *json)
{
    missing_keys m = {.json = json};
    find_missing(&m);
    if (!*m.key)
        return;
    /* The snippet matters most, and the callers have yet to put the stage and the path in front. */
    const size_t for_the_rest = 420;
    SONO_APPEND(err->message, ".");
    if (strlen(err->message) + strlen(m.snippet) + for_the_rest < sizeof err->message)
        explain(err, json);
    append_snippet(err, &m);
}
