#include "formats/recorder/part_watch.h"

#include <stdlib.h>

#include "base/list.h"
#include "base/os/clock.h"
#include "base/os/file.h"
#include "formats/recorder/parts.h"

sono_status sono_part_watch_add(sono_part_watch *watch, int fd, sono_error *err)
{
    sono_file_info info;
    struct sono_watched_part *part = SONO_LIST_EXTEND(watch->parts, watch->count);
    if (!part)
        return sono_fail_memory(err);
    sono_file_inspect(&info, fd);
    part->file_id = info.id;
    return SONO_OK;
}

void sono_part_watch_close(sono_part_watch *watch, size_t bytes)
{
    watch->parts[watch->count - 1].least_bytes = bytes;
}

static sono_status check_part(const sono_part_watch *watch, const char *first, size_t index,
                              sono_error *err)
{
    char path[PATH_MAX];
    sono_file_info info;
    sono_part_path(path, first, index);
    if (sono_file_inspect_path(&info, path) == 0 && info.id == watch->parts[index].file_id &&
        info.bytes >= watch->parts[index].least_bytes)
        return SONO_OK;
    return sono_fail(err, SONO_ERR_IO, "path",
                     "\"%s\": was moved, removed or truncated by another program during the run; "
                     "later frames are still stored",
                     path);
}

sono_status sono_part_watch_check(const sono_part_watch *watch, const char *first, sono_error *err)
{
    for (size_t i = 0; i < watch->count; i++)
        SONO_TRY(check_part(watch, first, i, err));
    return SONO_OK;
}

sono_status sono_part_watch_glance(sono_part_watch *watch, const char *first, sono_error *err)
{
    enum { MOST_PARTS = 128 };
    const double interval_s = 0.25;
    double now_s = sono_now_s();
    if (now_s < watch->next_glance_s)
        return SONO_OK;
    watch->next_glance_s = INFINITY;
    for (size_t i = 0; i < SONO_MIN(watch->count, (size_t)MOST_PARTS); i++)
        SONO_TRY(check_part(watch, first, watch->next++ % watch->count, err));
    watch->next_glance_s = now_s + interval_s;
    return SONO_OK;
}

void sono_part_watch_free(sono_part_watch *watch)
{
    free(watch->parts);
    *watch = (sono_part_watch){0};
}
