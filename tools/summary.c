#include "tools/summary.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "model/override.h"
#include "model/transmits.h"
#include "stages/source.h"

bool summary_is_about_t0(const cJSON *note) { return strncmp(note->valuestring, "t0_s", 4) == 0; }

static bool is_derived(const sono_contents *contents, const char *key)
{
    for (const cJSON *note = contents->notes->child; note; note = note->next)
        if (strcmp(key, "t0_s") == 0 && summary_is_about_t0(note))
            return true;
    for (size_t i = 0; i < contents->n_derived; i++)
        if (strcmp(contents->derived[i], key) == 0)
            return true;
    return false;
}

static void add_origins(cJSON *origins, const cJSON *object, const cJSON *given, const char *prefix,
                        const sono_contents *contents)
{
    for (const cJSON *member = object->child; member; member = member->next) {
        char key[128];
        const cJSON *theirs = sono_json_get(given, member->string);
        snprintf(key, sizeof key, "%s%s%s", prefix, *prefix ? "." : "", member->string);
        if (cJSON_IsObject(member))
            add_origins(origins, member, theirs, key, contents);
        else
            cJSON_AddStringToObject(origins, key,
                                    theirs                      ? "user"
                                    : is_derived(contents, key) ? "derived"
                                                                : "file");
    }
}

static __attribute__((format(printf, 3, 4))) void add_term(cJSON *terms, const char *origin,
                                                           const char *format, ...)
{
    char text[600];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    cJSON *term = cJSON_CreateObject();
    cJSON_AddItemToArray(terms, term);
    cJSON_AddStringToObject(term, "text", text);
    cJSON_AddStringToObject(term, "origin", origin);
}

static void add_stated_terms(cJSON *terms, const cJSON *origins, const sono_contents *contents)
{
    const char *origin = cJSON_GetStringValue(sono_json_get(origins, "t0_s"));
    if (origin && strcmp(origin, "derived") != 0) {
        add_term(terms, origin, "t0_s is given whole, with any pulse delay and lens in it");
        return;
    }
    for (const cJSON *note = contents->notes->child; origin && note; note = note->next)
        if (summary_is_about_t0(note))
            add_term(terms, "file", "%s", note->valuestring);
}

static const char *name_time_zero(const sono_acquisition *a)
{
    const char *stated =
        cJSON_GetStringValue(sono_json_get(sono_json_get(a->json, "transmits"), "time_zero"));
    if (a->wave == SONO_WAVE_NONE || a->wave == SONO_WAVE_SINGLE_ELEMENT)
        return a->wave == SONO_WAVE_NONE ? "the flash" : "the firing";
    if (stated && strcmp(stated, "first_firing") == 0)
        return "the first element's firing";
    return a->wave == SONO_WAVE_DELAYS ? "the zero of the delays" : "the front crossing the origin";
}

static void append_number(cJSON *object, const char *key, double value)
{
    cJSON *list = sono_json_get(object, key);
    cJSON_AddItemToArray(list ? list : cJSON_AddArrayToObject(object, key),
                         cJSON_CreateNumber(value));
}

/* By kind, with the transmits of each. */
static void add_waves(cJSON *waves, const sono_acquisition *a)
{
    static const char *const names[] = {
        [SONO_LEG_ELEMENT] = "single_element",      [SONO_LEG_PLANE] = "plane",
        [SONO_LEG_DIVERGING] = "diverging",         [SONO_LEG_FOCUSED] = "focused",
        [SONO_LEG_FIRST_ARRIVAL] = "first_arrival", [SONO_LEG_FLASH] = "flash"};
    for (const sono_transmit *t = a->transmits; t < a->transmits + a->n_transmits; t++) {
        cJSON *kind = sono_json_get(waves, names[t->front]);
        kind = kind ? kind : cJSON_AddObjectToObject(waves, names[t->front]);
        append_number(kind, "transmits", (double)(t - a->transmits));
        if (t->front == SONO_LEG_PLANE) {
            append_number(kind, "steer_rad", t->steer_rad);
            append_number(kind, "at_origin_s", t->passage_s);
        } else if (t->front == SONO_LEG_DIVERGING || t->front == SONO_LEG_FOCUSED) {
            append_number(kind, "at_source_s", t->passage_s);
            cJSON *list = sono_json_get(kind, "source_m");
            cJSON_AddItemToArray(list ? list : cJSON_AddArrayToObject(kind, "source_m"),
                                 sono_point_describe(t->source_m));
        }
    }
}

static void add_derived(cJSON *derived, const sono_format *f)
{
    const sono_acquisition *a = f->acquisition;
    cJSON_AddNumberToObject(derived, "record_s", (double)f->n_samples / a->sample_rate_hz);
    if (!isnan(sono_acquisition_wavelength_m(a)))
        cJSON_AddNumberToObject(derived, "wavelength_m", sono_acquisition_wavelength_m(a));
    if (!a->probe.n_elements)
        return;
    cJSON_AddNumberToObject(derived, "n_elements", (double)a->probe.n_elements);
    cJSON_AddNumberToObject(derived, "pitch_m", a->probe.pitch_m);
    cJSON_AddItemToObject(derived, "probe_size_m",
                          sono_point_describe(sono_box_size(&a->probe.box)));
}

/* An acquisition that cannot be used is told of, and is no failure: info is how one finds out. */
static void add_consequences(cJSON *json, sono_format format)
{
    sono_error err;
    sono_acquisition *a = NULL;
    sono_status status = sono_format_attach(&a, &format, sono_json_get(json, "acquisition"), &err);
    if (status == SONO_OK) {
        add_derived(cJSON_AddObjectToObject(json, "derived"), &format);
        status = sono_acquisition_need_geometry(a, &err);
    }
    if (status == SONO_OK) {
        add_waves(cJSON_AddObjectToObject(sono_json_get(json, "derived"), "waves"), a);
        add_term(sono_json_get(json, "time_zero"), "derived",
                 "time counts from %s; the first sample is at %g s, or %.4g mm of path",
                 name_time_zero(a), a->transmits[0].t0_s,
                 1e3 * a->transmits[0].t0_s * a->sound_speed_m_per_s);
    } else {
        cJSON_AddStringToObject(json, "problem", err.message);
    }
    sono_acquisition_destroy(&a);
}

sono_status summary_create(cJSON **out, const sono_read_request *request,
                           const sono_contents *contents, sono_error *err)
{
    cJSON *json = *out =
        contents->arrays ? cJSON_CreateObject() : sono_format_describe(&contents->format);
    if (!json)
        return sono_fail_memory(err);
    cJSON_AddStringToObject(json, "path", request->path);
    cJSON_AddStringToObject(json, "format", contents->format_name);
    if (contents->arrays)
        return sono_json_put(json, "arrays", cJSON_Duplicate(contents->arrays, true), err);
    cJSON_AddNumberToObject(json, "n_frames", (double)contents->n_frames);
    cJSON_AddItemToObject(json, "notes", cJSON_Duplicate(contents->notes, true));
    if (contents->changes)
        SONO_TRY(sono_json_put(json, "changes", cJSON_Duplicate(contents->changes, true), err));
    if (*contents->warning)
        cJSON_AddStringToObject(json, "warning", contents->warning);
    if (contents->format.kind != SONO_CHANNELS)
        return SONO_OK;
    cJSON *acquisition = NULL, *origins = cJSON_AddObjectToObject(json, "origins");
    sono_status status =
        sono_acquisition_override(&acquisition, contents->acquisition, request->acquisition, err);
    SONO_TRY(sono_json_put(json, "acquisition", acquisition, err));
    SONO_TRY(status);
    add_origins(origins, acquisition, request->acquisition, "", contents);
    add_stated_terms(cJSON_AddArrayToObject(json, "time_zero"), origins, contents);
    add_consequences(json, contents->format);
    return SONO_OK;
}
