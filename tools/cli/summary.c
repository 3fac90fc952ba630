#include "tools/cli/summary.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/json_build.h"
#include "model/override.h"
#include "stages/sources/source.h"

bool summary_is_about_t0(const cJSON *note)
{
    /* The terms of t0_s continue in the indented notes that follow it. */
    return strncmp(note->valuestring, "t0_s", 4) == 0 || *note->valuestring == ' ';
}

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
            sono_json_add_text(origins, key,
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
    cJSON *term = sono_json_add_object(terms, NULL);
    sono_json_add_text(term, "text", text);
    sono_json_add_text(term, "origin", origin);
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
    if (a->wave == SONO_WAVE_NONE || a->wave == SONO_WAVE_SINGLE_ELEMENT ||
        a->wave == SONO_WAVE_PULSE_ECHO)
        return a->wave == SONO_WAVE_NONE ? "the flash" : "the firing";
    if (stated && strcmp(stated, "first_firing") == 0)
        return "the first element's firing";
    return a->wave == SONO_WAVE_DELAYS ? "the zero of the delays" : "the front crossing the origin";
}

static void append_number(cJSON *object, const char *key, double value)
{
    cJSON *list = sono_json_get(object, key);
    sono_json_add(list ? list : sono_json_add_list(object, key), NULL, cJSON_CreateNumber(value));
}

/* Lists the kinds of wave, with the transmits of each. */
static void add_waves(cJSON *waves, const sono_acquisition *a)
{
    static const char *const names[] = {
        [SONO_LEG_ELEMENT] = "single_element",      [SONO_LEG_PLANE] = "plane",
        [SONO_LEG_DIVERGING] = "diverging",         [SONO_LEG_FOCUSED] = "focused",
        [SONO_LEG_FIRST_ARRIVAL] = "first_arrival", [SONO_LEG_FLASH] = "flash"};
    for (const sono_transmit *t = a->transmits; t < a->transmits + a->n_transmits; t++) {
        const char *name = a->wave == SONO_WAVE_PULSE_ECHO ? "pulse_echo" : names[t->front];
        cJSON *kind = sono_json_get(waves, name);
        kind = kind ? kind : sono_json_add_object(waves, name);
        append_number(kind, "transmits", (double)(t - a->transmits));
        if (t->front == SONO_LEG_PLANE) {
            append_number(kind, "steer_rad", t->steer_rad);
            append_number(kind, "at_origin_s", t->passage_s);
        } else if (t->front == SONO_LEG_DIVERGING || t->front == SONO_LEG_FOCUSED) {
            append_number(kind, "at_source_s", t->passage_s);
            cJSON *list = sono_json_get(kind, "source_m");
            sono_json_add(list ? list : sono_json_add_list(kind, "source_m"), NULL,
                          sono_point_describe(t->source_m));
        }
    }
}

static void add_derived(cJSON *derived, const sono_format *f)
{
    const sono_acquisition *a = f->acquisition;
    sono_json_add_number(derived, "record_s", (double)f->n_samples / a->sample_rate_hz);
    if (!isnan(sono_acquisition_wavelength_m(a)))
        sono_json_add_number(derived, "wavelength_m", sono_acquisition_wavelength_m(a));
    if (!a->probe.n_elements)
        return;
    sono_json_add_number(derived, "n_elements", (double)a->probe.n_elements);
    sono_json_add_number(derived, "pitch_m", a->probe.pitch_m);
    sono_json_add(derived, "probe_size_m", sono_point_describe(sono_box_size(&a->probe.box)));
}

/* An unusable acquisition is reported and is not a failure, because users run info to find out what
 * is wrong. */
static sono_status add_consequences(cJSON *json, sono_format format, sono_error *err)
{
    sono_acquisition *a = NULL;
    sono_status status = sono_format_attach(&a, &format, sono_json_get(json, "acquisition"), err);
    if (status == SONO_OK) {
        add_derived(sono_json_add_object(json, "derived"), &format);
        status = sono_acquisition_need_geometry(a, err);
    }
    if (status == SONO_OK) {
        add_waves(sono_json_add_object(sono_json_get(json, "derived"), "waves"), a);
        add_term(sono_json_get(json, "time_zero"), "derived",
                 "time counts from %s; the first sample is at %g s, or %.4g mm of path",
                 name_time_zero(a), a->transmits[0].t0_s,
                 1e3 * a->transmits[0].t0_s * a->sound_speed_m_per_s);
    } else {
        sono_json_add_text(json, "problem", err->message);
    }
    sono_acquisition_destroy(&a);
    return status == SONO_ERR_MEMORY ? status : SONO_OK;
}

static sono_status summarise(cJSON *json, const sono_read_request *request,
                             const sono_contents *contents, sono_error *err)
{
    sono_json_add_text(json, "path", request->path);
    sono_json_add_text(json, "format", contents->format_name);
    if (contents->arrays)
        return sono_json_put(json, "arrays", cJSON_Duplicate(contents->arrays, true), err);
    sono_json_add_number(json, "n_frames", (double)contents->n_frames);
    sono_json_add(json, "notes", cJSON_Duplicate(contents->notes, true));
    if (contents->changes)
        SONO_TRY(sono_json_put(json, "changes", cJSON_Duplicate(contents->changes, true), err));
    if (*contents->warning)
        sono_json_add_text(json, "warning", contents->warning);
    if (!sono_format_is_channels(&contents->format))
        return SONO_OK;
    cJSON *acquisition = NULL, *origins = sono_json_add_object(json, "origins");
    sono_status status =
        sono_acquisition_override(&acquisition, contents->acquisition, request->acquisition, err);
    SONO_TRY(sono_json_put(json, "acquisition", acquisition, err));
    SONO_TRY(status);
    add_origins(origins, acquisition, request->acquisition, "", contents);
    add_stated_terms(sono_json_add_list(json, "time_zero"), origins, contents);
    if (contents->subsequences)
        sono_json_add(json, "subsequences", cJSON_Duplicate(contents->subsequences, true));
    if (!*contents->problem)
        return add_consequences(json, contents->format, err);
    sono_json_add_text(json, "problem", contents->problem);
    return SONO_OK;
}

sono_status summary_create(cJSON **out, const sono_read_request *request,
                           const sono_contents *contents, sono_error *err)
{
    *out = contents->arrays ? cJSON_CreateObject() : sono_format_describe(&contents->format);
    SONO_TRY(*out ? summarise(*out, request, contents, err) : sono_fail_memory(err));
    return sono_json_check_built(*out, err);
}
