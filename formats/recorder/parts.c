#include "formats/recorder/parts.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char mark[] = ".part", shard_mark[] = ".from", generation_mark[] = ".new";

static size_t stem_length(const char *path)
{
    const char *name = basename(path), *dot = strrchr(name, '.');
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

void sono_parts_sweep(const char *first)
{
    char folder_path[PATH_MAX], path[PATH_MAX + NAME_MAX];
    const char *first_name = sono_path_split(folder_path, first);
    DIR *folder = opendir(folder_path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        const char *name = entry->d_name + 1, *end = strrchr(name, '.');
        if (entry->d_name[0] != '.' || !end || strcmp(end, ".draft") != 0)
            continue;
        sono_output_lock claim = {0};
        sono_error ignored;
        snprintf(path, sizeof path, "%s%.*s", folder_path, (int)(end - name), name);
        if (sono_part_kind_of(path + strlen(folder_path), first_name) != SONO_NO_PART &&
            sono_output_lock_take(&claim, path, true, &ignored) == SONO_OK)
            sono_output_lock_release(&claim);
    }
    if (folder)
        closedir(folder);
}

sono_status sono_parts_visit(const char *first, sono_part_visitor *visitor, void *context,
                             sono_error *err)
{
    char path[PATH_MAX];
    const char *first_name = sono_path_split(path, first);
    sono_status status = SONO_OK;
    DIR *folder = opendir(path);
    if (!folder)
        return SONO_OK;
    for (const struct dirent *entry; status == SONO_OK && (entry = readdir(folder));) {
        snprintf(path, PATH_MAX, "%.*s%s", (int)(first_name - first), first, entry->d_name);
        if (sono_part_kind_of(entry->d_name, first_name) != SONO_NO_PART)
            status = visitor(context, path, err);
    }
    closedir(folder);
    return status;
}

typedef struct {
    const char *first_name;
    size_t after, next;
} search;

static sono_status consider(void *context, const char *path, sono_error *err)
{
    search *s = context;
    size_t index = index_of(basename(path), s->first_name);
    (void)err;
    if (index > s->after && (!s->next || index < s->next))
        s->next = index;
    return SONO_OK;
}

size_t sono_parts_find_next(const char *first, size_t index)
{
    search s = {basename(first), index, 0};
    sono_error never;
    sono_parts_visit(first, consider, &s, &never);
    return s.next;
}
