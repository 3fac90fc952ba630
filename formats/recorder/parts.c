#include "formats/recorder/parts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/path.h"

static const char mark[] = ".part", shard_mark[] = ".from", generation_mark[] = ".new";

bool sono_name_is_reserved(const char *name)
{
    static const char *const reserved[] = {SONO_NAME_SAVED_DATA, SONO_NAME_PARTS,
                                           SONO_NAME_INPUT,      SONO_NAME_UFF_CHANNELS,
                                           SONO_NAME_UFF_IMAGES, SONO_NAME_SPARES};
    for (size_t i = 0; i < SONO_COUNT(reserved); i++)
        if (strcmp(name, reserved[i]) == 0)
            return true;
    return false;
}

static size_t stem_length(const char *path)
{
    const char *name = sono_path_name(path), *dot = strrchr(name, '.');
    return dot && dot > name ? (size_t)(dot - path) : strlen(path);
}

void sono_part_path(char path[PATH_MAX], const char *first, size_t index)
{
    size_t n = stem_length(first);
    if (index)
        snprintf(path, PATH_MAX, "%.*s%s%04zu%s", (int)n, first, mark, index, first + n);
    else
        snprintf(path, PATH_MAX, "%s", first);
}

/* 0 if name is not that of a later part. */
static size_t index_of(const char *name, const char *first_name)
{
    char expected[PATH_MAX];
    size_t before_number = stem_length(first_name) + strlen(mark);
    size_t index = strlen(name) > before_number ? strtoull(name + before_number, NULL, 10) : 0;
    sono_part_path(expected, first_name, index);
    return strcmp(name, expected) == 0 ? index : 0;
}

/* It always has an extension, before which its own later parts get their numbers. */
void sono_shard_path(char path[PATH_MAX], const char *first, uint64_t sequence, size_t generation)
{
    char suffix[32] = "";
    size_t n = stem_length(first);
    if (generation)
        snprintf(suffix, sizeof suffix, "%s%zu", generation_mark, generation);
    snprintf(path, PATH_MAX, "%.*s%s%09" PRIu64 "%s%s", (int)n, first, shard_mark, sequence, suffix,
             first[n] ? first + n : ".h5");
}

size_t sono_shard_generation(const char *name, const char *first_name)
{
    const char *at = name + stem_length(first_name) + strlen(shard_mark);
    at += strspn(at, "0123456789");
    size_t n = strlen(generation_mark);
    return strncmp(at, generation_mark, n) == 0 ? (uint32_t)strtoull(at + n, NULL, 10) : 0;
}

sono_part_kind sono_part_kind_of(const char *name, const char *first_name)
{
    char shard[PATH_MAX];
    size_t before_number = stem_length(first_name) + strlen(shard_mark);
    if (index_of(name, first_name))
        return SONO_LATER_PART;
    if (strlen(name) <= before_number)
        return SONO_NO_PART;
    sono_shard_path(shard, first_name, strtoull(name + before_number, NULL, 10),
                    sono_shard_generation(name, first_name));
    return strcmp(name, shard) == 0 || index_of(name, shard) ? SONO_PART_OF_SHARD : SONO_NO_PART;
}

typedef struct {
    const char *first;
    sono_part_visitor *visitor;
    void *context;
    sono_status status;
    sono_error *err;
} visit;

/* Taking an output lock removes a draft whose writer has died. */
static bool remove_if_stale_draft(void *context, const char *entry)
{
    char folder[PATH_MAX], path[PATH_MAX + NAME_MAX];
    const char *first_name = sono_path_split(folder, context);
    const char *name = entry + 1, *end = strrchr(name, '.');
    if (entry[0] != '.' || !end || strcmp(end, ".draft") != 0)
        return true;
    sono_output_lock lock = {0};
    sono_error ignored;
    snprintf(path, sizeof path, "%s%.*s", folder, (int)(end - name), name);
    if (sono_part_kind_of(path + strlen(folder), first_name) != SONO_NO_PART &&
        sono_output_lock_take(&lock, path, true, &ignored) == SONO_OK)
        sono_output_lock_release(&lock);
    return true;
}

void sono_parts_sweep(const char *first)
{
    char folder[PATH_MAX];
    sono_path_split(folder, first);
    sono_folder_visit(folder, remove_if_stale_draft, (void *)first);
}

static bool visit_if_part(void *context, const char *name)
{
    visit *v = context;
    char path[PATH_MAX];
    const char *first_name = sono_path_name(v->first);
    snprintf(path, PATH_MAX, "%.*s%s", (int)(first_name - v->first), v->first, name);
    if (sono_part_kind_of(name, first_name) != SONO_NO_PART)
        v->status = v->visitor(v->context, path, v->err);
    return v->status == SONO_OK;
}

sono_status sono_parts_visit(const char *first, sono_part_visitor *visitor, void *context,
                             sono_error *err)
{
    char folder[PATH_MAX];
    visit v = {first, visitor, context, SONO_OK, err};
    sono_path_split(folder, first);
    sono_folder_visit(folder, visit_if_part, &v);
    return v.status;
}

typedef struct {
    const char *first_name;
    size_t after, next;
} search;

static sono_status consider(void *context, const char *path, sono_error *err)
{
    search *s = context;
    size_t index = index_of(sono_path_name(path), s->first_name);
    (void)err;
    if (index > s->after && (!s->next || index < s->next))
        s->next = index;
    return SONO_OK;
}

size_t sono_parts_find_next(const char *first, size_t index)
{
    search s = {sono_path_name(first), index, 0};
    sono_error never;
    sono_parts_visit(first, consider, &s, &never);
    return s.next;
}
