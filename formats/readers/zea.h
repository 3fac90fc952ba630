/* What the two parts of zea's reader share. A track is a group with `data` and `scan`: the root in
 * older files, and tracks/track_N from zea 0.1. */
#ifndef SONO_FORMATS_READERS_ZEA_H
#define SONO_FORMATS_READERS_ZEA_H

#include "formats/field.h"
#include "formats/repeats.h"

typedef struct {
    double pulse_hz, mixer_hz; /* NAN if the file lacks them */
    double initial_s;
    sono_numbers waveform; /* two-way; may be empty */
    bool is_passive;       /* no element sends */
} sono_zea_transmit;

typedef struct {
    sono_field group;
    size_t n_frames, n_transmits, n_channels, n_elements; /* n_transmits is 0 unless it is read */
    sono_zea_transmit *transmits;
    double *delays_s, *amplitudes; /* [transmit][element]; a silent element has NAN and 0 */
    double *elements;              /* [transmit][channel], or NULL */

    sono_numbers gaps_s; /* time_to_next_transmit */
    double *times_s;     /* [frame][transmit], or NULL if they are unknown */
    double end_s;
} sono_zea_track;

static inline sono_field sono_zea_scan(const sono_zea_track *track, const char *name)
{
    return sono_field_in(sono_field_in(track->group, "scan"), name);
}

/* Older files keep the probe's fields with those of the scan. */
static inline sono_field sono_zea_probe(const sono_zea_track *track, const char *name)
{
    sono_field older = sono_zea_scan(track, name);
    return sono_field_exists(older) ? older
                                    : sono_field_in(sono_field_at(older.input, "probe"), name);
}

/* For a track whose counts of frames, transmits and channels are set. Reads its transmits, and
 * sets the keys of their shots, whose kinds so far tell the tracks apart. */
sono_status sono_zea_read_transmits(sono_zea_track *track, sono_shot *shots, sono_error *err);

/* Sets the times of every track that is read, from all the file's tracks in their order. */
sono_status sono_zea_find_times(sono_zea_track *tracks, size_t n, sono_error *err);

/* Gives the frames their poses, if the file has a tracker's. frame_times_s may be NULL. */
sono_status sono_zea_read_poses(sono_input *s, const double *frame_times_s, sono_error *err);

#endif
