/* Small readers and editors over cJSON, whose errors name the key. */
#ifndef SONO_BASE_JSON_H
#define SONO_BASE_JSON_H

#include <cjson/cJSON.h>

#include "base/error.h"

/* Parses all of text, which need not end in NUL. Errors give line and column. It refuses an object
 * that repeats a key, and text beyond the limits in docs/reference/limits.md. */
sono_status sono_json_parse(cJSON **out, const char *text, size_t length, sono_error *err);

/* The same for text that a person wrote, which may have comments and trailing commas. */
sono_status sono_json_parse_commented(cJSON **out, const char *text, size_t length,
                                      sono_error *err);

static inline cJSON *sono_json_get(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static inline size_t sono_json_length(const cJSON *list)
{
    return (size_t)cJSON_GetArraySize(list);
}

/* Use this and not cJSON's own comparison, whose time doubles with each level of objects. */
bool sono_json_equal(const cJSON *a, const cJSON *b);

/* Adds or replaces a member. Takes value, which may be NULL from a failed allocation. */
sono_status sono_json_put(cJSON *object, const char *key, cJSON *value, sono_error *err);

/* These get and put a member by keys that are joined by dots. Putting adds any missing objects on
 * the way. */
const cJSON *sono_json_get_path(const cJSON *object, const char *path);
sono_status sono_json_put_path(cJSON *object, const char *path, cJSON *value, sono_error *err);

/* Copies the members of `over` into base, merging those that are objects in both. */
sono_status sono_json_merge(cJSON *base, const cJSON *over, sono_error *err);

/* Fails with "key: need <what>, got <the value>". */
void sono_json_set_mismatch(sono_error *err, const char *key, const char *what, const cJSON *got);
#define sono_json_mismatch(err, key, what, got)                                                    \
    (sono_json_set_mismatch(err, key, what, got), SONO_ERR_INPUT)

sono_status sono_json_number(double *out, const cJSON *json, double min, double max,
                             const char *key, sono_error *err);
sono_status sono_json_count(size_t *out, const cJSON *json, double min, double max, const char *key,
                            sono_error *err);

/* A list of exactly n numbers, each within -limit..limit. */
sono_status sono_json_numbers(double *out, size_t n, const cJSON *json, double limit,
                              const char *key, sono_error *err);

/* The index of a string, in upper or lower case, among NULL-terminated names. */
sono_status sono_json_choice(int *out, const cJSON *json, const char *const *names, const char *key,
                             sono_error *err);

/* Fails with "key: <cause>" and the nearest of the NULL-terminated names, or all of them. */
void sono_set_unknown_name(sono_error *err, const char *key, const char *cause, const char *name,
                           const char *const *names);

#endif
