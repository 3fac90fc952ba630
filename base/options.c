#include "base/options.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { MAX_KEY = 160, MAX_OPTIONS = 64 };

static bool has_json_type(const cJSON *value, const char *types)
{
    const char *type = cJSON_IsObject(value)   ? "object"
                       : cJSON_IsArray(value)  ? "array"
                       : cJSON_IsNumber(value) ? "number"
                       : cJSON_IsString(value) ? "string"
                                               : NULL;
    return type && strstr(types, type);
}

static sono_status read_number(double *out, const sono_option *o, const cJSON *value,
                               const char *key, sono_error *err)
{
    if (!o->has_auto || cJSON_IsNumber(value))
        return sono_json_number(out, value, o->min, o->max, key, err);
    if (!cJSON_IsString(value) || strcasecmp(value->valuestring, "auto") != 0)
        return sono_json_mismatch(err, key, "a number or \"auto\"", value);
    *out = NAN;
    return SONO_OK;
}

static sono_status read_value(void *field, const sono_option *o, const cJSON *value,
                              const char *key, sono_error *err)
{
    switch (o->type) {
    case SONO_OPTION_NUMBER: return read_number(field, o, value, key, err);
    case SONO_OPTION_COUNT: return sono_json_count(field, value, o->min, o->max, key, err);
    case SONO_OPTION_CHOICE: return sono_json_choice(field, value, o->choices, key, err);
    case SONO_OPTION_FLAG:
        if (!cJSON_IsBool(value))
            return sono_json_mismatch(err, key, "true or false", value);
        *(bool *)field = cJSON_IsTrue(value);
        break;
    case SONO_OPTION_TEXT:
        if (!cJSON_IsString(value) || !*value->valuestring)
            return sono_json_mismatch(err, key, "some text", value);
        *(const char **)field = value->valuestring;
        break;
    case SONO_OPTION_JSON:
        if (!has_json_type(value, o->json_types)) {
            char what[64];
            int n_first = (int)strcspn(o->json_types, " ");
            snprintf(what, sizeof what, "a JSON %.*s%s%s", n_first, o->json_types,
                     o->json_types[n_first] ? " or" : "", o->json_types + n_first);
            return sono_json_mismatch(err, key, what, value);
        }
        *(const cJSON **)field = value;
        break;
    }
    return SONO_OK;
}

static void set_default(void *field, const sono_option *o)
{
    switch (o->type) {
    case SONO_OPTION_NUMBER: *(double *)field = o->def; break;
    case SONO_OPTION_COUNT: *(size_t *)field = (size_t)o->def; break;
    case SONO_OPTION_CHOICE: *(int *)field = (int)o->def; break;
    case SONO_OPTION_FLAG: *(bool *)field = o->def != 0; break;
    case SONO_OPTION_TEXT: *(const char **)field = NULL; break;
    case SONO_OPTION_JSON: *(const cJSON **)field = NULL; break;
    }
}

static sono_status check_keys(const sono_option *table, const sono_option *others,
                              const cJSON *object, const char *prefix, sono_error *err)
{
    const char *names[MAX_OPTIONS + 1] = {0};
    size_t n = 0;
    for (; table && table->key && n < MAX_OPTIONS; table++)
        names[n++] = table->key;
    for (; others && others->key && n < MAX_OPTIONS; others++)
        names[n++] = others->key;

    for (const cJSON *member = object->child; member; member = member->next) {
        char key[MAX_KEY];
        snprintf(key, sizeof key, "%s%s", prefix, member->string);
        size_t i = 0;
        while (i < n && strcmp(names[i], member->string) != 0)
            i++;
        if (i == n) {
            sono_set_unknown_name(err, key, "unknown key", member->string, names);
            return SONO_ERR_INPUT;
        }
        if (sono_json_get(object, member->string) != member)
            return sono_refuse(err, key, "given twice");
    }
    return SONO_OK;
}

static void append_summary(sono_error *err, const sono_option *o)
{
    const size_t at = strlen(err->message);
    if (o->help)
        snprintf(err->message + at, sizeof err->message - at, " (%.*s)",
                 (int)strcspn(o->help, "\n"), o->help);
}

/* Names the required options after this one that are missing too. */
static sono_status refuse_missing(const sono_option *first, const cJSON *object, const char *key,
                                  sono_error *err)
{
    sono_error_set(err, SONO_ERR_INPUT, key, "missing");
    append_summary(err, first);
    for (const sono_option *o = first + 1; o->key; o++) {
        if (!o->required || sono_json_get(object, o->key))
            continue;
        const size_t at = strlen(err->message);
        snprintf(err->message + at, sizeof err->message - at, ", as is %s", o->key);
        append_summary(err, o);
    }
    return SONO_ERR_INPUT;
}

sono_status sono_options_parse(void *out, const sono_option *table, const sono_option *others,
                               const cJSON *object, const char *prefix, sono_error *err)
{
    char key[MAX_KEY];
    if (object && !cJSON_IsObject(object)) {
        snprintf(key, sizeof key, "%.*s", (int)strlen(prefix) - 1, prefix);
        return sono_json_mismatch(err, *key ? key : NULL, "a JSON object", object);
    }
    if (object)
        SONO_TRY(check_keys(table, others, object, prefix, err));
    for (const sono_option *o = table; o && o->key; o++) {
        const cJSON *value = sono_json_get(object, o->key);
        snprintf(key, sizeof key, "%s%s", prefix, o->key);
        if (value)
            SONO_TRY(read_value((char *)out + o->offset, o, value, key, err));
        else if (o->required)
            return refuse_missing(o, object, key, err);
        else
            set_default((char *)out + o->offset, o);
    }
    return SONO_OK;
}

cJSON *sono_option_default(const sono_option *o)
{
    if (!sono_option_has_default(o))
        return cJSON_CreateNull();
    if (o->has_auto && isnan(o->def))
        return cJSON_CreateString("auto");
    return o->type == SONO_OPTION_FLAG     ? cJSON_CreateBool(o->def != 0)
           : o->type == SONO_OPTION_CHOICE ? cJSON_CreateString(o->choices[(size_t)o->def])
                                           : cJSON_CreateNumber(o->def);
}

const sono_option *sono_option_find(const sono_option *table, const char *key, size_t length)
{
    for (; table && table->key; table++)
        if (strlen(table->key) == length && strncmp(table->key, key, length) == 0)
            return table;
    return NULL;
}

void sono_options_copy_live(void *to, const void *from, const sono_option *table)
{
    static const size_t bytes[] = {
        [SONO_OPTION_NUMBER] = sizeof(double), [SONO_OPTION_COUNT] = sizeof(size_t),
        [SONO_OPTION_FLAG] = sizeof(bool),     [SONO_OPTION_TEXT] = sizeof(char *),
        [SONO_OPTION_CHOICE] = sizeof(int),    [SONO_OPTION_JSON] = sizeof(cJSON *)};
    for (const sono_option *o = table; o && o->key; o++)
        if (o->live)
            memcpy((char *)to + o->offset, (const char *)from + o->offset, bytes[o->type]);
}
