/* The format of the frames that a writer is being given, in memory of its own. */
#ifndef SONO_FORMATS_RECORDER_HELD_FORMAT_H
#define SONO_FORMATS_RECORDER_HELD_FORMAT_H

#include "formats/recorder/uff_rows.h"
#include "formats/recorder/writer.h"

/* It is never moved. */
typedef struct {
    sono_format format;
    sono_acquisition *acquisition;
    struct cJSON *description; /* flat, as in formats/recorder/differences.h */
    sono_uff_rows uff;         /* zeroed for another layout */
} sono_held_format;

/* Destroy it after a failure too. */
sono_status sono_held_format_create(sono_held_format **out, const sono_format *format,
                                    sono_file_layout layout, sono_error *err);
void sono_held_format_destroy(sono_held_format **held);

/* Refuses a format whose frames do not fit the rows of a file made for `held`. */
sono_status sono_held_format_check(const sono_held_format *held, const sono_held_format *next,
                                   sono_error *err);

#endif
