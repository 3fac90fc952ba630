#include "stages/sources/skipping.h"

#include <inttypes.h>
#include <string.h>

#include "pipeline/job.h"
#include "stages/sources/source.h"

void sono_skipper_limit(const sono_skipper *skipper, const sono_turn *turn)
{
    if (skipper->most_frames)
        turn->frames->n_frames = SONO_MIN(turn->frames->n_frames, skipper->most_frames);
}

static sono_status check(sono_stage *stage, const sono_frames *frames, size_t frame,
                         sono_error *err)
{
    return sono_source_check(NULL, sono_frames_part(frames, frame, 1).data, frames->format, 0,
                             frames->format->n_transmits, sono_stage_threads(stage), err);
}

/* A paused source repeats frames by their positions, so a bad one cannot be left out. It is shown
 * blank, with a number that breaks any ensemble that spans it. */
static void blank_bad_repeats(sono_stage *stage, const sono_frames *frames)
{
    sono_error ignored;
    for (size_t f = 0; f < frames->n_frames; f++)
        if (check(stage, frames, f, &ignored) != SONO_OK) {
            memset(sono_frames_part(frames, f, 1).data, 0, sono_format_bytes(frames->format));
            frames->stamps[f].sequence = INT64_MAX;
        }
}

bool sono_skipper_screen(sono_skipper *skipper, sono_stage *stage, const sono_turn *turn)
{
    sono_frames *frames = turn->frames;
    if (turn->repeats) {
        blank_bad_repeats(stage, frames);
        return false;
    }
    sono_error ignored;
    size_t n_good = 0;
    while (n_good < frames->n_frames && check(stage, frames, n_good, &ignored) == SONO_OK)
        n_good++;
    skipper->most_frames = n_good < frames->n_frames ? 1 : 2 * n_good;
    skipper->n_in_a_row = n_good ? 0 : skipper->n_in_a_row + 1;
    frames->n_frames = SONO_MAX(n_good, 1);
    return n_good == 0;
}

sono_status sono_skipper_skip(sono_skipper *skipper, sono_stage *stage, const sono_turn *turn,
                              size_t n_in_file, sono_error *err)
{
    enum { MOST_WARNINGS = 8 };
    sono_error why;
    if (skipper->n_skipped++ < MOST_WARNINGS && check(stage, turn->frames, 0, &why) != SONO_OK)
        sono_stage_warn(stage, "frame %" PRIu64 " is skipped: %s", turn->frames->stamps->sequence,
                        why.message);
    sono_stage_skip_turn(stage);
    uint64_t n_wanted = SONO_MIN(n_in_file, sono_stage_plan(stage)->n_frames);
    if (skipper->n_in_a_row < n_wanted || sono_stage_n_sent(stage) || sono_stage_is_in_shard(stage))
        return SONO_OK;
    return sono_fail(err, SONO_ERR_IO, NULL, "every frame was skipped, since none is finite");
}
