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
    unsigned char image[4 * SONO_SNAPSHOT_PAGE_BYTES];
    size_t bytes;
    size_t n_columns;     /* it holds the headers of those below this id */
    size_t columns_bytes; /* their headers come first, and fit in a page */
    size_t root_at;
    size_t n_rows_at[SONO_N_COLUMNS], index_at[SONO_N_COLUMNS];
    size_t frame_scale_at; /* the header of /sequence */
    struct {
        size_t at, rank;      /* 0 if the column has none */
    } scales[SONO_N_COLUMNS]; /* where each column lists its dimension scales */
    bool has_scales;
    size_t n_links; /* from one of these headers to another, or to its attributes */
    struct {
        size_t at, target;
    } links[SONO_SNAPSHOT_MAX_OBJECTS + SONO_N_COLUMNS];
    size_t group_at[SONO_MAX_COLUMN_GROUPS]; /* in the structure's order */
} sono_snapshot;

/* Without the tables, a file shows the structure's own, which are empty. */
sono_status sono_snapshot_init(sono_snapshot *snapshot, const sono_structure *structure,
                               bool has_tables, sono_error *err);

/* Readies the image for lying at an address of the file. */
void sono_snapshot_move(sono_snapshot *snapshot, size_t address);

/* Says which object of which heap holds the address of the frames' scale. */
void sono_snapshot_set_frame_scale(sono_snapshot *snapshot, size_t heap_address, size_t index);

/* Leaves /data with no scale but the frames', as it must be once an axis has left the file. */
void sono_snapshot_detach_scales(sono_snapshot *snapshot);

void sono_snapshot_set_column(sono_snapshot *snapshot, sono_column_id id, size_t n_rows,
                              size_t index_address);

/* Takes a member that is no column out of one of the structure's groups, if it is there. */
void sono_snapshot_unlink(sono_snapshot *snapshot, size_t group, const char *name);

#endif
