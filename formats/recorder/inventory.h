/* The files at an output's path and under the names of its parts, whichever runs wrote them. Errors
 * name the key "path" and the file. */
#ifndef SONO_FORMATS_RECORDER_INVENTORY_H
#define SONO_FORMATS_RECORDER_INVENTORY_H

#include "formats/recorder/parts.h"

typedef struct {
    char *path;
    sono_part_kind kind; /* SONO_NO_PART for the file at the output's own path */
    size_t generation;   /* of a shard */
    uint64_t file_id;
    char *problem; /* why it cannot be read as a file of ours, and then the rest is zero; or NULL */

    char *run_id;
    char *origin; /* or NULL */
    size_t part_index;
    bool is_index, has_next;
    size_t n_frames; /* 0 for an index, which only lists others */
    uint64_t first_sequence, last_sequence;

    /* It belongs to the output that is at the path now, or to an unfinished job for that path. Any
     * other file only has a part's name, as those of a recording that has been renamed do. */
    bool is_of_output;
} sono_stored_file;

typedef struct sono_inventory {
    sono_stored_file *files; /* those with no frames, and then the rest in the frames' order */
    size_t count;
} sono_inventory;

/* Refuses a file that is being written. Free it after a failure too. */
sono_status sono_inventory_take(sono_inventory *out, const char *path, sono_error *err);
void sono_inventory_free(sono_inventory *inventory);

/* A new, zeroed last file; NULL if memory ran out. */
sono_stored_file *sono_inventory_add(sono_inventory *inventory);

/* Refuses to replace the output if that would harm another recording: the path is a later part of
 * one or, if the run `has_parts`, one has a name that the run may need. */
sono_status sono_inventory_check_replaceable(const sono_inventory *inventory, bool has_parts,
                                             sono_error *err);

/* Whether the output has anything to lose. */
bool sono_inventory_holds_anything(const sono_inventory *inventory);

/* Whether the file that was at the output's path has left it since. Its parts are then no longer
 * the output's. */
bool sono_inventory_has_moved(const sono_inventory *inventory);

/* Leaves it if it has been replaced since, or is being written. */
sono_status sono_stored_file_remove(const sono_stored_file *file, sono_error *err);

#endif
