/* acquire, where one message or slot holds several frames, as a scanner's buffer may. */
#include <inttypes.h>

#include "producer/ring.h"
#include "stages/sources/acquire/acquire.h"
#include "stages/sources/source.h"

/* The producer stamps the whole buffer. If it gave no time, the buffer's is known from its number
 * where buffers are evenly spaced, and is otherwise that of its arrival. The spacing within it is
 * the scanner's in every case. */
static sono_stamp stamp_frame(const sono_acquire *a, const sono_format *format, sono_stamp whole,
                              size_t repeat)
{
    sono_stamp stamp = whole;
    stamp.sequence = whole.sequence * a->n_repeats + repeat;
    double offset_s =
        a->offsets_s ? a->offsets_s[repeat] : (double)repeat / format->acquisition->frame_rate_hz;
    if (isnan(offset_s))
        return sono_source_stamp(format, stamp.sequence);
    if (whole.clock == SONO_CLOCK_ARRIVAL && a->n_repeats > 1) {
        stamp.clock = SONO_CLOCK_SCANNER;
        if (a->period_s > 0)
            stamp.timestamp_s = (double)whole.sequence * a->period_s;
    }
    stamp.timestamp_s += offset_s;
    return stamp;
}

/* Fills the buffer from this repeat on, and gives the next. Frames that are not finite are dropped.
 */
static size_t fill(sono_acquire *a, sono_frames *frames, const void *buffer, sono_stamp stamp,
                   size_t repeat)
{
    size_t room = frames->n_frames, n_transmits = frames->format->n_transmits;
    double begin_s = sono_now_s();
    for (frames->n_frames = 0; frames->n_frames < room && repeat < a->n_repeats; repeat++) {
        char *frame = (char *)frames->data + frames->n_frames * sono_format_bytes(frames->format);
        sono_acquire_copy(a, frame, buffer, repeat, 0, n_transmits);
        frames->stamps[frames->n_frames] = stamp_frame(a, frames->format, stamp, repeat);
        if (sono_acquire_check(a, frame, 0, n_transmits))
            frames->n_frames++;
        else
            sono_stage_count_dropped(a->stage, 1);
    }
    sono_stage_count_busy(a->stage, begin_s, frames->stamps[0].sequence);
    return repeat;
}

sono_status sono_acquire_unpack(sono_acquire *a, sono_frames *frames, const void *buffer,
                                sono_stamp stamp, sono_error *err)
{
    sono_status status = SONO_OK;
    if (stamp.sequence >= SONO_MAX_SEQUENCE / a->n_repeats) {
        sono_error why;
        sono_error_set(&why, SONO_ERR_INPUT, "sequence",
                       "%" PRIu64 " is too large to number %zu frames by", stamp.sequence,
                       a->n_repeats);
        sono_acquire_note_bad(a, &why);
        frames = NULL;
    }
    a->n_unsent = a->n_repeats;
    for (size_t repeat = 0; frames;) {
        repeat = fill(a, frames, buffer, stamp, repeat);
        a->n_unsent = a->n_repeats - repeat;
        if (frames->n_frames)
            status = sono_stage_send(a->stage, frames->format->n_transmits, err);
        frames = status == SONO_OK && repeat < a->n_repeats ? sono_stage_take(a->stage) : NULL;
    }
    a->n_unsent = 0;
    sono_stage_abandon(a->stage);
    return status;
}
