/* An index is what version 0.2 left as the output of a job: a file whose frames are in parts beside
 * it. To other programs its columns are virtual datasets. We never follow those, but go by its
 * table of parts. */
#ifndef SONO_FORMATS_RECORDER_INDEX_H
#define SONO_FORMATS_RECORDER_INDEX_H

#include "formats/containers/store.h"
#include "formats/recorder/inventory.h"

/* The parts that an index lists: their paths, run ids and lengths. Each has the name of a part of
 * `path` itself, so no other file can be named. Free them after a failure too. */
sono_status sono_index_read(sono_inventory *out, sono_store *index, const char *path,
                            sono_error *err);

#endif
