#include "tools/cli/saved_settings.h"

#include <errno.h>
#include <string.h>

#include "base/json_build.h"
#include "base/os/path.h"
#include "tools/cli/commands.h"

enum { MOST_FILES = 999, MOST_STEM_BYTES = 200 };
static const char suffix[] = "-settings";

static cJSON *find_stage(const cJSON *json, const char *name)
{
    cJSON *stage = sono_json_get(json, "stages")->child;
    while (stage && strcmp(sono_config_stage_name(stage), name) != 0)
        stage = stage->next;
    return stage;
}

/* Sinks stay as they were given, so that a saved config does not start to record because Record was
 * on. A source keeps no rate that it was given only for the eye. */
static sono_status take_changes(cJSON *saved, const cJSON *in_force, sono_error *err)
{
    for (cJSON *stage = sono_json_get(saved, "stages")->child; stage; stage = stage->next) {
        if (config_stage_is_sink(stage))
            continue;
        const cJSON *running = find_stage(in_force, sono_config_stage_name(stage));
        for (const cJSON *key = running ? running->child : NULL; key; key = key->next)
            if (strcmp(key->string, "rate_hz") != 0)
                SONO_TRY(sono_json_put(stage, key->string, cJSON_Duplicate(key, true), err));
    }
    return SONO_OK;
}

/* The length of a file's name without its extension, a series' star or an earlier suffix. */
static int measure_stem(const char *name)
{
    const char *end = strstr(name, suffix);
    end = end ? end : strrchr(name, '.');
    size_t length = SONO_MIN(end ? (size_t)(end - name) : strlen(name), strcspn(name, "*"));
    return length <= MOST_STEM_BYTES ? (int)length : 0;
}

static sono_status create_file(FILE **out, char path[PATH_MAX], const char *folder,
                               const char *origin, sono_error *err)
{
    const char *name = sono_path_name(origin);
    const int stem_bytes = measure_stem(name);
    for (int n = 1; n <= MOST_FILES; n++) {
        char number[16] = "";
        if (n > 1)
            snprintf(number, sizeof number, "-%d", n);
        if (snprintf(path, PATH_MAX, "%s%s%.*s%s%s.json", folder, *folder ? "/" : "", stem_bytes,
                     name, suffix + !stem_bytes, number) >= PATH_MAX)
            return sono_fail_errno(err, ENAMETOOLONG, NULL, folder);
        *out = fopen(path, "wbxe");
        if (*out)
            return SONO_OK;
        if (errno != EEXIST)
            break;
    }
    return sono_fail_errno(err, errno, NULL, path);
}

static sono_status write_file(char path[PATH_MAX], const cJSON *json, const char *folder,
                              const char *origin, sono_error *err)
{
    FILE *file = NULL;
    SONO_TRY(create_file(&file, path, folder, origin, err));
    sono_status status = print_json(file, cJSON_Duplicate(json, true), err);
    const bool has_failed = ferror(file);
    if ((fclose(file) != 0 || has_failed) && status == SONO_OK)
        status = sono_fail_errno(err, errno, NULL, path);
    if (status != SONO_OK)
        sono_path_remove(path);
    return status;
}

sono_status saved_settings_write(char path[PATH_MAX], const config *c, sono_graph *graph,
                                 const char *origin, sono_error *err)
{
    cJSON *saved = cJSON_Duplicate(c->with_sinks ? c->with_sinks : c->json, true);
    cJSON *in_force = sono_graph_config_in_force(graph);
    sono_status status =
        saved && in_force ? take_changes(saved, in_force, err) : sono_fail_memory(err);
    if (status == SONO_OK)
        status = write_file(path, saved, c->folder, origin, err);
    cJSON_Delete(in_force);
    cJSON_Delete(saved);
    return status;
}
