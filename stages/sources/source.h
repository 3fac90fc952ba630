/* What sources share. */
#ifndef SONO_STAGES_SOURCES_SOURCE_H
#define SONO_STAGES_SOURCES_SOURCE_H

#include "model/keys.h"
#include "pipeline/stage.h"

/* For a frame that brings no time of its own: from the frame rate if known, else now. The fields
 * are left as they are. */
void sono_source_stamp(sono_stamp *stamp, const sono_format *format, uint64_t sequence);
void sono_source_stamp_at(sono_stamp *stamp, const sono_format *format, uint64_t sequence,
                          double arrival_s);

/* Fails, saying where, if n_transmits transmits of a frame hold a value that is not finite.
 * `silent`, unless NULL, is set if they are all zero. */
sono_status sono_source_check(bool *silent, const void *transmits, const sono_format *format,
                              size_t first_transmit, size_t n_transmits, sono_threads *threads,
                              sono_error *err);

/* Warns of a frame of zeros once, which *warned remembers. */
void sono_source_warn_silent(sono_stage *stage, uint64_t sequence, bool *warned);

/* Checks and sends whole frames. Those before a bad one are still sent. A frame of zeros is warned
 * of once, which *warned remembers. */
sono_status sono_source_send_checked(sono_stage *stage, sono_frames *frames, bool *warned,
                                     sono_error *err);

#define SONO_RATE_OPTION(owner)                                                                    \
    SONO_OPTION(owner, rate_hz), .changes_no_frame = true, .min = 1e-3, .max = 1e9,                \
                                 .help = "frames a second; default as fast as they are taken"

#endif
