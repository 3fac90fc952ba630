#include "stages/sources/source.h"

#include <inttypes.h>

#include "base/os/clock.h"
#include "kernels/pixels/pixels.h"

void sono_source_stamp(sono_stamp *stamp, const sono_format *format, uint64_t sequence)
{
    sono_source_stamp_at(stamp, format, sequence, sono_unix_time_s());
}

void sono_source_stamp_at(sono_stamp *stamp, const sono_format *format, uint64_t sequence,
                          double arrival_s)
{
    double rate_hz =
        format->acquisition ? format->acquisition->frame_rate_hz : format->frame_rate_hz;
    stamp->sequence = sequence;
    stamp->clock = rate_hz > 0 ? SONO_CLOCK_FRAME_RATE : SONO_CLOCK_ARRIVAL;
    stamp->timestamp_s = rate_hz > 0 ? (double)sequence / rate_hz : arrival_s;
    stamp->checksum = 0;
}

sono_status sono_source_check(bool *silent, const void *transmits, const sono_format *format,
                              size_t first_transmit, size_t n_transmits, sono_threads *threads,
                              sono_error *err)
{
    if (silent)
        *silent = false;
    if (!sono_format_must_be_finite(format) || (!silent && sono_dtype_is_integer(format->dtype)))
        return SONO_OK;
    /* An overlay's second plane is NaN where it shows no flow. */
    size_t size = sono_format_transmit_size(format),
           n = sono_format_is_overlay(format) ? size : n_transmits * size;
    sono_scan_result found = sono_scan(transmits, format->dtype, n, threads);
    if (silent)
        *silent = found.silent;
    size_t i = found.first_bad;
    if (i == n)
        return SONO_OK;
    static const char cause[] = "is not finite (NaN, infinite or beyond 1e30)";
    if (!sono_format_is_channels(format))
        return sono_refuse(err, NULL, "value %zu %s", first_transmit * size + i, cause);
    return sono_refuse(err, NULL, "transmit %zu, channel %zu, sample %zu %s",
                       first_transmit + i / size, i % size / format->n_samples,
                       i % format->n_samples, cause);
}

void sono_source_warn_silent(sono_stage *stage, uint64_t sequence, bool *warned)
{
    if (!*warned)
        sono_stage_warn(stage, "frame %" PRIu64 " is all zero, so its image is blank", sequence);
    *warned = true;
}

sono_status sono_source_send_checked(sono_stage *stage, sono_frames *frames, bool *warned,
                                     sono_error *err)
{
    const sono_format *format = frames->format;
    sono_status found = SONO_OK;
    for (size_t f = 0; f < frames->n_frames; f++) {
        bool silent;
        found = sono_source_check(&silent, (char *)frames->data + f * sono_format_bytes(format),
                                  format, 0, format->n_transmits, sono_stage_threads(stage), err);
        if (found != SONO_OK) {
            sono_error_prefix(err, "frame %" PRIu64, frames->stamps[f].sequence);
            frames->n_frames = f;
        } else if (silent) {
            sono_source_warn_silent(stage, frames->stamps[f].sequence, warned);
        }
    }
    if (frames->n_frames)
        SONO_TRY(sono_stage_send(stage, format->n_transmits, err));
    return found;
}
