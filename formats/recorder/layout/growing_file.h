/* One HDF5 file that gains rows without the HDF5 library, whose own appends do not survive a kill.
 * Rows go into space that nothing names yet, and writing the file's head then commits them in every
 * column at once. Functions that give an int give 0 or an errno value. */
#ifndef SONO_FORMATS_RECORDER_LAYOUT_GROWING_FILE_H
#define SONO_FORMATS_RECORDER_LAYOUT_GROWING_FILE_H

#include "formats/recorder/layout/chunk_index.h"
#include "formats/recorder/layout/reference_heap.h"
#include "formats/recorder/layout/snapshot.h"
#include "formats/recorder/layout/text_heap.h"

/* The few bytes whose writing makes the rows so far part of a file. */
typedef struct {
    int fd;
    size_t n_frames;
    size_t stated_end, root_at;
    size_t snapshot_at, columns_bytes; /* 0 while the file has no rows */
    unsigned char columns[SONO_SNAPSHOT_PAGE_BYTES];
} sono_file_head;

/* In a file that has its name, all else that was written before the head was taken must be on the
 * disk by now. */
int sono_file_head_write(const sono_file_head *head);

typedef struct {
    int fd; /* borrowed */
    sono_file_head head;
    const sono_structure *structure;
    sono_snapshot *snapshots; /* without the tables, for as long as they are empty, and with them */
    size_t max_bytes, has_next_at;
    size_t n_rows[SONO_N_COLUMNS];
    size_t end;                /* of the space that has been given out */
    size_t stated_end, length; /* for the superblock, and of the file; both run ahead */
    size_t snapshot_at, bytes_since_snapshot;
    size_t last_chunk_at[SONO_N_COLUMNS];
    sono_chunk_index indices[SONO_N_COLUMNS];
    sono_text_heap heaps[SONO_N_COLUMNS - SONO_FIRST_TABLE];
    sono_reference_heap references;
} sono_growing_file;

/* What one commit adds: frames, a row of a table, or both. */
typedef struct {
    size_t n_frames;
    const void *const *rows; /* of each column but the tables */
    const sono_note *note;   /* or NULL */
    sono_column_id table;
    bool has_new_groups; /* the snapshots have lost a link since the last one */
    size_t n_data_rows;  /* if the frame is a table, which is committed alone: its rows */
} sono_commit;

/* Describes a file with no rows, and writes nothing. max_bytes 0 is no limit. */
sono_growing_file sono_growing_file_plan(const sono_structure *structure,
                                         sono_snapshot snapshots[2], size_t max_bytes);

/* Writes the structure into an empty file. */
int sono_growing_file_start(sono_growing_file *file, int fd, uint32_t part_index);

/* How long the file must be for a commit, whose rows need not be there yet. */
size_t sono_growing_file_next_end(const sono_growing_file *file, const sono_commit *commit);

static inline bool sono_growing_file_fits(const sono_growing_file *file, const sono_commit *commit)
{
    return sono_growing_file_next_end(file, commit) <= file->max_bytes;
}

/* How many frames the next commit may hold, if one fits. */
size_t sono_growing_file_free_frames(const sono_growing_file *file);

/* Writes the rows, and gives the file the head that would commit them. After a failure it keeps its
 * last head, and can take no more. */
int sono_growing_file_add(sono_growing_file *file, const sono_commit *commit);

/* Whether it still has a name, and the length that it was given. */
bool sono_growing_file_is_intact(const sono_growing_file *file);

/* Commits all its rows, puts them on the disk, and cuts off the space that was not used. Sets
 * *is_committed after a failure too. */
int sono_growing_file_close(sono_growing_file *file, bool *is_committed);

/* Notes on the disk that another part follows. */
int sono_growing_file_mark_continued(const sono_growing_file *file);

#endif
