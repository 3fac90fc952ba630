/* What the parts of the Verasonics reader share. Indices count from 0. */
#ifndef SONO_FORMATS_VERASONICS_H
#define SONO_FORMATS_VERASONICS_H

#include "formats/input.h"
#include "formats/workspace.h"

#define SONO_VS_NONE SIZE_MAX

/* An entry of Event. */
typedef struct {
    size_t tx, rcv; /* entries of TX and Receive, or SONO_VS_NONE */
    size_t frame;   /* of the chosen buffer; SONO_VS_NONE if it does not write there */
    size_t first_row;
    bool adds; /* to rows that were written before */
} sono_vs_event;

typedef struct {
    sono_input *input;
    sono_workspace w;
    size_t buffer_index, n_slots; /* frames in its ring */
    sono_receive_buffer buffer;
    size_t *slots; /* [frame]: where it lies in the ring */
    void *stored;  /* one frame */

    /* The probe. */
    double frequency_hz, lens_s; /* one way */
    size_t n_elements;
    bool in_element_order; /* the columns were sorted before they were saved */

    /* The sequence. */
    size_t n_events, n_steps; /* both lists last until `open` returns */
    sono_vs_event *events;
    const sono_vs_event **steps; /* those whose echoes the first frame holds, by row */
    double record_s;             /* how long a frame's acquisitions take together */
} sono_verasonics;

/* Fails for a count of periods or wavelengths so small that it must be seconds or metres. */
void sono_vs_check_periods(sono_workspace *w, const char *name, size_t entry, double periods);

/* The probe, its lens and the sound speed. */
sono_status sono_vs_read_probe(sono_verasonics *v, sono_error *err);

/* Adds the element on each column that a Receive listens to, to elements[column], which has NAN for
 * none. */
sono_status sono_vs_add_receivers(double *elements, sono_verasonics *v, size_t rcv);

/* When each element fires; NAN if it is silent. */
sono_status sono_vs_read_delays(double *delays_s, sono_verasonics *v, size_t tx);

/* The events and steps, and the frames that they write, oldest first. */
sono_status sono_vs_read_sequence(sono_verasonics *v, sono_error *err);

/* The sample rate and centre frequency, and the length of an acquisition. */
sono_status sono_vs_read_sampling(sono_verasonics *v, sono_error *err);

/* The acquisitions of a frame: their rows, waves, channels and time zero. */
sono_status sono_vs_read_transmits(sono_verasonics *v, sono_error *err);

sono_status sono_vs_read_frame_rate(sono_verasonics *v, sono_error *err);

#endif
