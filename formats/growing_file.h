/* One HDF5 file that gains rows without the HDF5 library, whose own appends do not survive a kill.
 * Rows go into space that nothing names yet, and one small write then commits them in every column
 * at once. Functions that give an int give 0 or an errno value. */
#ifndef SONO_FORMATS_GROWING_FILE_H
#define SONO_FORMATS_GROWING_FILE_H

#include "formats/chunk_index.h"
#include "formats/snapshot.h"

typedef struct {
    int fd; /* borrowed */
    const sono_structure *structure;
    sono_snapshot *snapshot;
    size_t max_bytes;
    size_t n_rows;
    size_t end;                /* of the space that has been given out */
    size_t stated_end, length; /* in the superblock, and of the file; both run ahead */
    size_t snapshot_at, bytes_since_snapshot;
    size_t last_chunk_at[SONO_N_COLUMNS];
    sono_chunk_index indices[SONO_N_COLUMNS];
} sono_growing_file;

/* Describes a file with no rows, and writes nothing. max_bytes 0 is no limit. */
sono_growing_file sono_growing_file_plan(const sono_structure *structure, sono_snapshot *snapshot,
                                         size_t max_bytes);

/* Writes the structure into an empty file. */
int sono_growing_file_start(sono_growing_file *file, int fd, uint32_t part_index);

/* How long the file will be with one more row. */
size_t sono_growing_file_next_end(const sono_growing_file *file);

/* How many rows the next commit may hold; 0 if the file has reached max_bytes. */
size_t sono_growing_file_room(const sono_growing_file *file);

/* After a failure the file is valid, without these rows, and can take no more. */
int sono_growing_file_commit(sono_growing_file *file, const void *const rows[SONO_N_COLUMNS],
                             size_t n_rows);

int sono_growing_file_trim(sono_growing_file *file);
int sono_growing_file_mark_continued(const sono_growing_file *file);

#endif
