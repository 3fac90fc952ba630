/* acquire, where one message or slot holds several frames, as a scanner's buffer may. */
#include <inttypes.h>
#include <math.h>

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
    sono_wavelength_fill(&stamp, format, &a->light, repeat);
    if (isnan(offset_s)) {
        sono_source_stamp(&stamp, format, stamp.sequence);
        return stamp;
    }
    bool shares_clock = a->period_s > 0 && sono_stage_has_ports(a->stage);
    if (whole.clock == SONO_CLOCK_ARRIVAL && (a->n_repeats > 1 || shares_clock)) {
        stamp.clock = SONO_CLOCK_SCANNER;
        if (a->period_s > 0)
            stamp.timestamp_s = (double)whole.sequence * a->period_s;
    }
    stamp.timestamp_s += offset_s;
    return stamp;
}

/* Where the port's next frame stands among those of all ports. */
static double next_order(const sono_acquire *port)
{
    if (!port->n_unsent)
        return INFINITY;
    return port->workspace
               ? sono_receive_buffer_order(sono_reader_contents(port->workspace)->receive_buffer,
                                           port->owner->n_unpacked,
                                           port->n_repeats - port->n_unsent)
               : 0;
}

/* The port whose frame comes next, or NULL if all have been sent. */
static sono_acquire *find_earliest(sono_acquire *a)
{
    sono_acquire *earliest = a;
    for (sono_acquire *port = a->next_port; port; port = port->next_port)
        if (next_order(port) < next_order(earliest))
            earliest = port;
    return earliest->n_unsent ? earliest : NULL;
}

/* Fills the buffer until another port's frame is due. Frames that are not finite are dropped. */
static void fill(sono_acquire *port, sono_frames *frames, const void *buffer, sono_stamp stamp)
{
    size_t capacity = frames->n_frames, n_transmits = frames->format->n_transmits, n = 0;
    double begin_s = sono_now_s();
    for (; n < capacity && find_earliest(port->owner) == port; port->n_unsent--) {
        char *frame = (char *)frames->data + n * sono_format_bytes(frames->format);
        size_t repeat = port->n_repeats - port->n_unsent;
        sono_acquire_copy(port, frame, buffer, repeat, 0, n_transmits);
        frames->stamps[n] = stamp_frame(port, frames->format, stamp, repeat);
        sono_stage_set_order(port->stage, n, next_order(port));
        if (sono_acquire_check(port, frame, 0, n_transmits))
            n++;
        else
            sono_stage_count_dropped(port->stage, 1);
    }
    frames->n_frames = n;
    sono_stage_count_busy(port->stage, begin_s, frames->stamps[0].sequence);
}

static bool can_number(sono_acquire *a, uint64_t sequence)
{
    for (const sono_acquire *port = a; port; port = port->next_port) {
        if (sequence < SONO_MAX_SEQUENCE / port->n_repeats)
            continue;
        sono_error why;
        sono_error_set(&why, SONO_ERR_INPUT, "sequence",
                       "%" PRIu64 " is too large to number %zu frames by", sequence,
                       port->n_repeats);
        sono_acquire_note_bad(a, &why);
        return false;
    }
    return true;
}

sono_status sono_acquire_unpack(sono_acquire *a, const void *buffer, sono_stamp stamp,
                                sono_error *err)
{
    sono_stage_abandon(a->stage);
    if (!can_number(a, stamp.sequence))
        return SONO_OK;
    for (sono_acquire *port = a; port; port = port->next_port)
        port->n_unsent = port->n_repeats;
    sono_status status = SONO_OK;
    for (sono_acquire *port; (port = find_earliest(a));) {
        sono_frames *frames = status == SONO_OK ? sono_stage_take(port->stage) : NULL;
        if (!frames) {
            port->n_unsent = 0;
            continue;
        }
        fill(port, frames, buffer, stamp);
        if (frames->n_frames)
            status = sono_stage_send(port->stage, frames->format->n_transmits, err);
        sono_stage_abandon(port->stage);
    }
    a->n_unpacked++;
    return status;
}
