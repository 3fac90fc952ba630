#include "base/json.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/json_text.h"

/* cJSON keeps the position of its last error in a global, so all parsing takes this lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A forked child does not have the thread that may hold the lock, so it gets a new one. */
static void renew_lock(void) { pthread_mutex_init(&lock, NULL); }
__attribute__((constructor)) static void survive_forks(void)
{
    pthread_atfork(NULL, NULL, renew_lock);
}

sono_status sono_json_parse(cJSON **out, const char *text, size_t length, sono_error *err)
{
    const char *at = text, *end = text + length;
    SONO_TRY(sono_json_check_free_bytes(text, length, err));
    pthread_mutex_lock(&lock);
    errno = 0;
    cJSON *json = cJSON_ParseWithLengthOpts(text, length, &at, false);
    bool lacks_memory = !json && errno == ENOMEM;
    pthread_mutex_unlock(&lock);
    if (lacks_memory)
        return sono_fail_memory(err);
    while (json && at < end && isspace((unsigned char)*at))
        at++;
    sono_status status = !json || at < end ? sono_json_explain(text, length, at, err)
                                           : sono_json_check_text(text, length, err);
    if (status == SONO_OK)
        *out = json;
    else
        cJSON_Delete(json);
    return status;
}

sono_status sono_json_parse_commented(cJSON **out, const char *text, size_t length, sono_error *err)
{
    char *plain = calloc(length + 1, 1);
    if (!plain)
        return sono_fail_memory(err);
    memcpy(plain, text, length);
    sono_status status = sono_json_blank_extras(plain, length, err);
    if (status == SONO_OK)
        status = sono_json_parse(out, plain, length, err);
    free(plain);
    return status;
}

bool sono_json_equal(const cJSON *a, const cJSON *b)
{
    if (!a || !b || !a->child || !b->child)
        return cJSON_Compare(a, b, true);
    if (a->child == b->child) /* Both refer to the same list or object. */
        return true;
    if (cJSON_IsObject(a) != cJSON_IsObject(b) || sono_json_length(a) != sono_json_length(b))
        return false;
    for (const cJSON *x = a->child, *y = b->child; x; x = x->next, y = y->next)
        if (!sono_json_equal(x, cJSON_IsObject(a) ? sono_json_get(b, x->string) : y))
            return false;
    return true;
}

sono_status sono_json_put(cJSON *object, const char *key, cJSON *value, sono_error *err)
{
    cJSON *old = sono_json_get(object, key);
    if (!cJSON_AddItemToObject(object, key, value)) {
        cJSON_Delete(value);
        return sono_fail_memory(err);
    }
    /* cJSON's own replacing by name leaves a member with no name if memory runs out. */
    if (old)
        cJSON_ReplaceItemViaPointer(object, old, cJSON_DetachItemViaPointer(object, value));
    return SONO_OK;
}

static cJSON *get_part(const cJSON *object, const char *key, size_t length)
{
    cJSON *member = cJSON_IsObject(object) ? object->child : NULL;
    while (member &&
           (strlen(member->string) != length || strncmp(member->string, key, length) != 0))
        member = member->next;
    return member;
}

const cJSON *sono_json_get_path(const cJSON *object, const char *path)
{
    size_t length = strcspn(path, ".");
    const cJSON *member = get_part(object, path, length);
    return member && path[length] ? sono_json_get_path(member, path + length + 1) : member;
}

/* Descends to the object that holds the path's last key. It splits the path in place, and leaves
 * *path at that key. */
static sono_status descend(cJSON **object, char **path, sono_error *err)
{
    for (char *dot; (dot = strchr(*path, '.')); *path = dot + 1) {
        *dot = '\0';
        if (!sono_json_get(*object, *path))
            SONO_TRY(sono_json_put(*object, *path, cJSON_CreateObject(), err));
        *object = sono_json_get(*object, *path);
        if (!cJSON_IsObject(*object))
            return sono_refuse(err, *path, "is not an object, so it has no keys to set");
    }
    return SONO_OK;
}

sono_status sono_json_put_path(cJSON *object, const char *path, cJSON *value, sono_error *err)
{
    char *copy = strdup(path), *key = copy;
    sono_status status = copy ? descend(&object, &key, err) : sono_fail_memory(err);
    if (status == SONO_OK)
        status = sono_json_put(object, key, value, err);
    else
        cJSON_Delete(value);
    free(copy);
    return status;
}

sono_status sono_json_merge(cJSON *base, const cJSON *over, sono_error *err)
{
    for (const cJSON *member = over->child; member; member = member->next) {
        cJSON *old = sono_json_get(base, member->string);
        if (sono_json_get(over, member->string) != member)
            return sono_refuse(err, member->string, "given twice");
        if (cJSON_IsObject(old) && cJSON_IsObject(member))
            SONO_TRY(sono_json_merge(old, member, err));
        else
            SONO_TRY(sono_json_put(base, member->string, cJSON_Duplicate(member, true), err));
    }
    return SONO_OK;
}

void sono_json_set_mismatch(sono_error *err, const char *key, const char *what, const cJSON *got)
{
    enum { SHOWN = 60 };
    /* cJSON would print it as null. */
    if (cJSON_IsNumber(got) && isinf(got->valuedouble)) {
        sono_error_set(err, SONO_ERR_INPUT, key, "need %s, got %g", what, got->valuedouble);
        return;
    }
    char *text = got ? cJSON_PrintUnformatted(got) : NULL;
    sono_error_set(err, SONO_ERR_INPUT, key, "need %s, got %.*s%s", what, SHOWN,
                   text ? text : "nothing", text && strlen(text) > SHOWN ? "..." : "");
    cJSON_free(text);
}

static sono_status read_bounded(double *out, const cJSON *json, bool whole, double min, double max,
                                const char *key, sono_error *err)
{
    double value = cJSON_IsNumber(json) ? json->valuedouble : NAN;
    /* A count that was computed, as from a span and a step, is off by its rounding. */
    if (whole && fabs(value - round(value)) < 1e-9)
        value = round(value);
    if (value >= min && value <= max && (!whole || value == floor(value))) {
        *out = value;
        return SONO_OK;
    }
    char what[96];
    snprintf(what, sizeof what,
             whole ? "a whole number from %.0f to %.0f" : "a number from %g to %g", min, max);
    return sono_json_mismatch(err, key, what, json);
}

sono_status sono_json_number(double *out, const cJSON *json, double min, double max,
                             const char *key, sono_error *err)
{
    return read_bounded(out, json, false, min, max, key, err);
}

sono_status sono_json_count(size_t *out, const cJSON *json, double min, double max, const char *key,
                            sono_error *err)
{
    double value = 0;
    SONO_TRY(read_bounded(&value, json, true, min, max, key, err));
    *out = (size_t)value;
    return SONO_OK;
}

sono_status sono_json_numbers(double *out, size_t n, const cJSON *json, double limit,
                              const char *key, sono_error *err)
{
    if (!cJSON_IsArray(json) || sono_json_length(json) != n) {
        char what[64];
        snprintf(what, sizeof what, "a list of %zu number%s", n, n == 1 ? "" : "s");
        return sono_json_mismatch(err, key, what, json);
    }
    const cJSON *item = json->child;
    for (size_t i = 0; i < n; i++, item = item->next)
        SONO_TRY(sono_json_number(&out[i], item, -limit, limit, key, err));
    return SONO_OK;
}

static void join(char *text, size_t size, const char *const *names)
{
    size_t at = 0;
    text[0] = '\0';
    for (size_t i = 0; names[i] && at < size; i++)
        at += (size_t)snprintf(text + at, size - at, "%s\"%s\"", i ? ", " : "", names[i]);
}

sono_status sono_json_choice(int *out, const cJSON *json, const char *const *names, const char *key,
                             sono_error *err)
{
    for (int i = 0; cJSON_IsString(json) && names[i]; i++)
        if (strcasecmp(names[i], json->valuestring) == 0) {
            *out = i;
            return SONO_OK;
        }
    char what[512] = "one of ";
    join(what + strlen(what), sizeof what - strlen(what), names);
    return sono_json_mismatch(err, key, what, json);
}

enum { LONGEST_NAME = 64 };

static size_t edit_distance(const char *a, const char *b)
{
    size_t n = strnlen(b, LONGEST_NAME), row[LONGEST_NAME + 1];
    for (size_t j = 0; j <= LONGEST_NAME; j++)
        row[j] = j;
    for (size_t i = 0; a[i] && i < LONGEST_NAME; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= n; j++) {
            bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]);
            size_t least = SONO_MIN(SONO_MIN(row[j], row[j - 1]) + 1, diagonal + differ);
            diagonal = row[j];
            row[j] = least;
        }
    }
    return row[n];
}

void sono_set_unknown_name(sono_error *err, const char *key, const char *cause, const char *name,
                           const char *const *names)
{
    const char *nearest = NULL;
    size_t least = SONO_MAX(2, strlen(name) / 2) + 1;
    for (size_t i = 0; names[i]; i++) {
        /* A name that lacks only its unit counts as one mistyped letter. */
        size_t distance =
            strlen(name) > 2 && strstr(names[i], name) ? 1 : edit_distance(name, names[i]);
        if (distance < least) {
            least = distance;
            nearest = names[i];
        }
    }
    char all[512];
    join(all, sizeof all, names);
    if (nearest)
        sono_error_set(err, SONO_ERR_INPUT, key, "%s; did you mean \"%s\"?", cause, nearest);
    else
        sono_error_set(err, SONO_ERR_INPUT, key, "%s; there are %s", cause, *all ? all : "none");
}
