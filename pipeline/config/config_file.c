/* A config as JSON: reading it, and changing one key. */
#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_build.h"
#include "base/json_text.h"
#include "base/os/file.h"
#include "base/os/path.h"
#include "pipeline/config/config.h"

enum { MAX_CONFIG_MIB = 64, MAX_CONFIG_BYTES = MAX_CONFIG_MIB << 20 };

/* Text in another encoding would name other files, and make reports that nothing reads. */
static sono_status check_encoding(const char *text, size_t length, sono_error *err)
{
    iconv_t decoder = iconv_open("WCHAR_T", "UTF-8");
    if ((intptr_t)decoder == -1)
        return sono_fail_memory(err);
    char *at = (char *)text, decoded[4096];
    for (bool more = true; more;) {
        char *to = decoded;
        size_t free_bytes = sizeof decoded;
        more = iconv(decoder, &at, &length, &to, &free_bytes) == SIZE_MAX && errno == E2BIG;
    }
    iconv_close(decoder);
    return length ? sono_text_refuse(text, at, "not UTF-8; save the config in that encoding", err)
                  : SONO_OK;
}

sono_status sono_config_parse(cJSON **out, const char *text, size_t length, sono_error *err)
{
    if (memchr(text, 0, length))
        return sono_refuse(
            err, NULL,
            "not UTF-8 text, as a config must be; a data file goes to `sonopipe replay`");
    if (length > MAX_CONFIG_BYTES)
        return sono_refuse(err, NULL, "a config is at most %d MiB", MAX_CONFIG_MIB);
    SONO_TRY(check_encoding(text, length, err));
    return sono_json_parse_commented(out, text, length, err);
}

sono_status sono_config_read(cJSON **out, const char *path, sono_error *err)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return sono_fail_errno(err, errno, NULL, path);
    /* Only the pages that the file fills are ever touched. */
    char *text = malloc(MAX_CONFIG_BYTES + 1);
    size_t length = text ? fread(text, 1, MAX_CONFIG_BYTES + 1, file) : 0;
    sono_status status;
    if (!text || ferror(file)) {
        status = sono_fail_errno(err, errno, NULL, path);
    } else {
        status = sono_config_parse(out, text, length, err);
        if (status != SONO_OK)
            sono_error_prefix(err, "%s", path);
    }
    free(text);
    fclose(file);
    return status;
}

/* A config that comes through a pipe has no folder of its own. */
void sono_config_folder(char out[PATH_MAX], const char *file)
{
    int n = (int)(sono_path_name(file) - file);
    sono_file_info entry;
    *out = 0;
    if (n && strcmp(file, "/dev/stdin") != 0 && sono_file_inspect_path(&entry, file) == 0 &&
        entry.type == SONO_FILE_REGULAR)
        /* A root, as "/" and "C:/" are, keeps its separator. */
        snprintf(out, PATH_MAX, "%.*s", n == 1 || (n <= 3 && file[1] == ':') ? n : n - 1, file);
}

const char *sono_config_stage_name(const cJSON *stage)
{
    const cJSON *name = sono_json_get(stage, "name");
    return cJSON_GetStringValue(name ? name : sono_json_get(stage, "type"));
}

/* The longest such name counts, since names may hold dots. */
sono_status sono_config_find_stage(cJSON **out, const cJSON *config, const char *key,
                                   sono_error *err)
{
    const char *names[SONO_MAX_STAGES + 1] = {0};
    size_t n = 0, longest = 0;
    const cJSON *stages = sono_json_get(config, "stages");
    *out = NULL;
    for (cJSON *stage = stages ? stages->child : NULL; stage && n < SONO_MAX_STAGES;
         stage = stage->next) {
        const char *name = sono_config_stage_name(stage);
        if (!name)
            continue;
        names[n++] = name;
        size_t length = strlen(name);
        if (length > longest && strncmp(key, name, length) == 0 && key[length] == '.') {
            longest = length;
            *out = stage;
        }
    }
    if (*out)
        return SONO_OK;
    char first[SONO_MAX_NAME];
    snprintf(first, sizeof first, "%.*s", (int)strcspn(key, "."), key);
    sono_set_unknown_name(err, NULL, "need STAGE.KEY, starting with a stage's name", first, names);
    return SONO_ERR_INPUT;
}

cJSON *sono_config_add_stage(cJSON *json, const char *name, const char *type)
{
    cJSON *stages = sono_json_get(json, "stages");
    cJSON *stage = sono_json_add_object(stages ? stages : sono_json_add_list(json, "stages"), NULL);
    sono_json_add_text(stage, "name", name);
    sono_json_add_text(stage, "type", type);
    return stage;
}

sono_status sono_config_put(cJSON *config, const char *key, const cJSON *value, sono_error *err)
{
    cJSON *stage;
    SONO_TRY(sono_config_find_stage(&stage, config, key, err));
    return sono_json_put_path(stage, key + strlen(sono_config_stage_name(stage)) + 1,
                              cJSON_Duplicate(value, true), err);
}

/* Text such as "{sequence:04d}.png" starts with a brace too. */
static bool is_meant_as_json(const char *text)
{
    return *text == '[' || *text == '"' ||
           (*text == '{' && strchr(text, ':') && strncmp(text, "{sequence", 9) != 0);
}

static sono_status merge_path(cJSON *config, const char *path, const cJSON *value, sono_error *err)
{
    cJSON *stage;
    SONO_TRY(sono_config_find_stage(&stage, config, path, err));
    if (!cJSON_IsObject(value))
        return sono_json_mismatch(err, NULL, "a JSON object to add", value);
    cJSON *old =
        (cJSON *)sono_json_get_path(stage, path + strlen(sono_config_stage_name(stage)) + 1);
    return cJSON_IsObject(old) ? sono_json_merge(old, value, err)
                               : sono_config_put(config, path, value, err);
}

static sono_status set_path(cJSON *config, char *path, const char *text, sono_error *err)
{
    cJSON *value;
    /* A path or an address may hold what looks like the start of a comment. */
    if ((is_meant_as_json(text) ? sono_json_parse_commented
                                : sono_json_parse)(&value, text, strlen(text), err) != SONO_OK) {
        if (is_meant_as_json(text) || err->status == SONO_ERR_MEMORY)
            return err->status;
        value = cJSON_CreateString(text);
    }
    const size_t length = strlen(path);
    const bool merges = length && path[length - 1] == '+';
    path[length - merges] = '\0';
    sono_status status = (merges ? merge_path : sono_config_put)(config, path, value, err);
    cJSON_Delete(value);
    return status;
}

sono_status sono_config_set(cJSON *config, const char *assignment, sono_error *err)
{
    const char *equals = strchr(assignment, '=');
    char *path = equals ? strndup(assignment, (size_t)(equals - assignment)) : NULL;
    sono_status status = !equals ? sono_refuse(err, NULL, "need STAGE.KEY=VALUE")
                         : !path ? sono_fail_memory(err)
                                 : set_path(config, path, equals + 1, err);
    if (status != SONO_OK)
        sono_error_prefix(err, "\"%.200s\"", assignment);
    free(path);
    return status;
}
