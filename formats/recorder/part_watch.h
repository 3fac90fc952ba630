/* Notices when another program moves, removes or truncates a part that a run has written. Errors
 * name the key "path" and the part. */
#ifndef SONO_FORMATS_RECORDER_PART_WATCH_H
#define SONO_FORMATS_RECORDER_PART_WATCH_H

#include "base/error.h"

/* Starts zeroed. */
typedef struct {
    struct sono_watched_part {
        uint64_t file_id;
        size_t least_bytes;
    } * parts;
    size_t count, next;
    double next_glance_s;
} sono_part_watch;

/* The run's next part. */
sono_status sono_part_watch_add(sono_part_watch *watch, int fd, sono_error *err);

/* That part is now complete, and this long. */
void sono_part_watch_close(sono_part_watch *watch, size_t bytes);

/* Looks at every part of the run whose first is at this path. */
sono_status sono_part_watch_check(const sono_part_watch *watch, const char *first, sono_error *err);

/* Looks at a few, if it has not done so lately, and fails only once. */
sono_status sono_part_watch_glance(sono_part_watch *watch, const char *first, sono_error *err);

void sono_part_watch_free(sono_part_watch *watch);

#endif
