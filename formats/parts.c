#include "formats/parts.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char mark[] = ".part";

static size_t stem_length(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.');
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
        size_t index = index_of(entry->d_name, first_name);
        sono_part_path(path, first, index);
        if (index)
            status = visitor(context, path, err);
    }
    closedir(folder);
    return status;
}
