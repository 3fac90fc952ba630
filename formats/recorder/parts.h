/* The files of one run: images.h5, images.part0001.h5, images.part0002.h5 and so on. A shard of a
 * job is a run of its own, named after its first frame: images.from000000500.h5, or in generation 1
 * (see formats/recorder/job_output.h) images.from000000500.new1.h5. */
#ifndef SONO_FORMATS_RECORDER_PARTS_H
#define SONO_FORMATS_RECORDER_PARTS_H

#include "formats/recorder/output_lock.h"

/* What the writer and the reader call the things in each part, beside its samples. */
#define SONO_FORMAT_VERSION 1
#define SONO_NAME_FORMAT_VERSION "format_version"
#define SONO_NAME_VERSION "sonopipe_version"
#define SONO_NAME_DESCRIPTION "description"
#define SONO_NAME_RUN "run_id"
#define SONO_NAME_ORIGIN "origin"
#define SONO_NAME_PARTS "parts"
#define SONO_NAME_PART_INDEX "part_index"
#define SONO_NAME_HAS_NEXT "has_next_part"
#define SONO_NAME_SEQUENCE "sequence"
#define SONO_NAME_TIMESTAMP "timestamp_s"
#define SONO_NAME_CLOCK "clock"
#define SONO_NAME_N_ROWS "n_rows"
#define SONO_NAME_N_OVERFLOWED "n_overflowed"
#define SONO_NAME_INPUT "input"
#define SONO_NAME_CHECKSUM "input/checksum"
#define SONO_NAME_CHANGES "changes"
#define SONO_NAME_KEY "key"
#define SONO_NAME_VALUE "value"
#define SONO_NAME_FORMATS "formats"
#define SONO_NAME_FIRST_FRAME "first_frame"
#define SONO_NAME_DIFFERENCES "differences"
#define SONO_NAME_POINTS "points_m"
#define SONO_NAME_SAVED_DATA "data"
#define SONO_NAME_UFF_CHANNELS "channel_data"
#define SONO_NAME_UFF_IMAGES "beamformed_data"
#define SONO_NAME_SPARES "spare_traces"
#define SONO_NAME_SCALES "DIMENSION_LIST"

/* These names tell readers what a file is, so they stay free even where the file lacks them. */
bool sono_name_is_reserved(const char *name);

/* Those of version 0.2 began with a checksum. */
static inline bool sono_origin_names_version(const char *origin) { return *origin == 'v'; }

/* Part 0 is `first` itself. A name too long for a path is cut, and will not be found. */
void sono_part_path(char path[PATH_MAX], const char *first, size_t index);

void sono_shard_path(char path[PATH_MAX], const char *first, uint64_t sequence, size_t generation);

typedef enum { SONO_NO_PART, SONO_LATER_PART, SONO_PART_OF_SHARD } sono_part_kind;

/* Neither name has a folder. */
sono_part_kind sono_part_kind_of(const char *name, const char *first_name);

/* For a name of the kind SONO_PART_OF_SHARD. */
size_t sono_shard_generation(const char *name, const char *first_name);

/* The least index beyond this one for which a file is named as a later part; 0 if there is none. */
size_t sono_parts_find_next(const char *first, size_t index);

/* Removes the drafts of parts that killed runs left behind. */
void sono_parts_sweep(const char *first);

/* Calls visitor for each file that is named as either kind of part of `first`, until one fails. */
typedef sono_status sono_part_visitor(void *context, const char *path, sono_error *err);
sono_status sono_parts_visit(const char *first, sono_part_visitor *visitor, void *context,
                             sono_error *err);

#endif
