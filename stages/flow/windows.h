/* Makes one output frame of each window of consecutive input frames, oldest first. Windows lie on a
 * fixed grid from the start of a run, or from its latest pause. A loss, or a live change that
 * alters the input, costs the windows that span it and moves no other. */
#ifndef SONO_STAGES_FLOW_WINDOWS_H
#define SONO_STAGES_FLOW_WINDOWS_H

#include "pipeline/stage.h"

typedef struct {
    sono_stage *stage;
    sono_window_plan plan;
    uint64_t run, generation; /* of the frames in the window */
    uint64_t first;           /* the window's first index */
    uint64_t origin;          /* the index at which its grid starts */
    uint64_t broken_until;    /* frames before this index belong to a window that was dropped */
    size_t n_filled;          /* until there is an open frame, they are the end of `last` */
    size_t n_fresh;           /* of those: in no window that has been sent */
    sono_frames *open, *last;
    uint64_t *checksums; /* of a window's frames, by index */

    /* The window of a look back. */
    sono_frames *shown;
    uint64_t shown_end, shown_generation;
    size_t n_shown;
} sono_windows;

/* The callbacks of a stage whose state begins with a sono_windows. It declares its windows in
 * configure, and its class `counts_use`. */
sono_status sono_windows_start(sono_stage *stage, void *state, sono_error *err);
sono_consume_fn sono_windows_consume, sono_windows_look_back;
void sono_windows_release(void *state);

/* In the configure of a stage whose result rests on the frame rate of the windows above it. A
 * stated rate that the scanner's timestamps contradict is refused: here for a file, and otherwise
 * when the frames come. */
sono_status sono_windows_need_true_rate(sono_stage *stage, sono_error *err);

#endif
