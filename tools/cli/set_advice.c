#include "tools/cli/set_advice.h"

#include <string.h>

#include "base/text/append.h"
#include "pipeline/config/config.h"
#include "tools/cli/commands.h"
#include "tools/cli/session.h"

enum { PATH_BYTES = 256, MOST_DEPTH = 3 };

static const sono_stage_class *find_type(const cJSON *stage)
{
    return json_text(stage, "type") && sono_config_stage_name(stage) ? config_stage_type(stage)
                                                                     : NULL;
}

/* Adds the paths of the options named `key` that lie `depth` objects below these. */
static void list_paths(sono_error *list, const char *path, const sono_option *o, const char *key,
                       int depth)
{
    for (; o && o->key; o++) {
        char longer[PATH_BYTES];
        snprintf(longer, sizeof longer, "%.190s.%.60s", path, o->key);
        if (depth == 0 && strcmp(o->key, key) == 0)
            SONO_APPEND(list->message, "%s%s", *list->message ? " or " : "", longer);
        if (depth > 0 && o->members && strstr(o->json_types, "object"))
            list_paths(list, longer, o->members, key, depth - 1);
    }
}

static bool takes_key(const cJSON *stage, const char *path)
{
    const sono_stage_class *type = find_type(stage);
    const char *key = path + strlen(sono_config_stage_name(stage)) + 1;
    const size_t length = strcspn(key, ".");
    return !type || sono_option_find(type->options, key, length) ||
           sono_option_find(sono_common_options(type), key, length);
}

sono_status set_advice_check(const cJSON *json, const char *assignment, sono_error *err)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%.*s", (int)strcspn(assignment, "+="), assignment);
    const cJSON *stages = sono_json_get(json, "stages");
    cJSON *named;
    sono_error paths;
    if (!cJSON_IsArray(stages) ||
        (sono_config_find_stage(&named, json, path, &paths) == SONO_OK && takes_key(named, path)))
        return SONO_OK;
    const char *dot = strrchr(path, '.'), *key = dot ? dot + 1 : path;
    *paths.message = '\0';
    for (int depth = 0; depth < MOST_DEPTH && !*paths.message; depth++)
        for (const cJSON *stage = stages->child; stage; stage = stage->next)
            if (find_type(stage))
                list_paths(&paths, sono_config_stage_name(stage), find_type(stage)->options, key,
                           depth);
    return *paths.message
               ? sono_refuse(err, "--set", "%s: unknown key; did you mean %s?", path, paths.message)
               : SONO_OK;
}
