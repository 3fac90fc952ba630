/* For a file's source that skips the frames whose samples are not all finite. */
#ifndef SONO_STAGES_SOURCES_SKIPPING_H
#define SONO_STAGES_SOURCES_SKIPPING_H

#include "pipeline/stage.h"

/* It starts zeroed. */
typedef struct {
    size_t most_frames; /* to read in the next turn, or 0 for no limit */
    uint64_t n_skipped, n_in_a_row;
} sono_skipper;

/* Before a turn's frames are read. Those after a bad one are read again in the next turn, so this
 * keeps turns short while bad frames are common. */
void sono_skipper_limit(const sono_skipper *skipper, const sono_turn *turn);

/* After they are read: ends the turn before its first bad frame. If that is the turn's first, it
 * leaves that frame alone in the turn and returns true, and the source calls sono_skipper_skip
 * once it has stamped it. */
bool sono_skipper_screen(sono_skipper *skipper, sono_stage *stage, const sono_turn *turn);

/* In place of a send. It fails if all of the file's n_in_file frames have been skipped in a row. */
sono_status sono_skipper_skip(sono_skipper *skipper, sono_stage *stage, const sono_turn *turn,
                              size_t n_in_file, sono_error *err);

#endif
