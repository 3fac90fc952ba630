/* A movable copy of the object headers that change as frames are added: those of the columns, and
 * of the groups that lead to them. A file shows the frames of the copy that its superblock names.
 */
#ifndef SONO_FORMATS_RECORDER_LAYOUT_SNAPSHOT_H
#define SONO_FORMATS_RECORDER_LAYOUT_SNAPSHOT_H

#include "formats/recorder/layout/structure.h"

enum {
    SONO_SNAPSHOT_PAGE_BYTES = 4096,
    SONO_SNAPSHOT_MAX_OBJECTS = SONO_N_COLUMNS + SONO_MAX_COLUMN_GROUPS,
};

/* Offsets are into `image`. */
typedef struct {
    unsigned char image[2 * SONO_SNAPSHOT_PAGE_BYTES];
    size_t bytes;
    size_t n_columns;     /* it holds the headers of those below this id */
    size_t columns_bytes; /* their headers come first, and fit in a page */
    size_t root_at;
    size_t n_rows_at[SONO_N_COLUMNS], index_at[SONO_N_COLUMNS];
    size_t n_links; /* from one of these headers to another */
    struct {
        size_t at, target;
    } links[SONO_SNAPSHOT_MAX_OBJECTS];
    size_t group_at[SONO_MAX_COLUMN_GROUPS]; /* in the structure's order */
} sono_snapshot;

/* Without the tables, a file shows the structure's own, which are empty. */
sono_status sono_snapshot_init(sono_snapshot *snapshot, const sono_structure *structure,
                               bool has_tables, sono_error *err);

/* Readies the image for lying at an address of the file. */
void sono_snapshot_move(sono_snapshot *snapshot, size_t address);

void sono_snapshot_set_column(sono_snapshot *snapshot, sono_column_id id, size_t n_rows,
                              size_t index_address);

/* Takes a member that is no column out of one of the structure's groups, if it is there. */
void sono_snapshot_unlink(sono_snapshot *snapshot, size_t group, const char *name);

#endif
