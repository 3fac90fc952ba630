/* What the parts of the Verasonics reader share. Indices count from 0. A block is one frame of the
 * scanner's buffer, which may hold many of ours. */
#ifndef SONO_FORMATS_READERS_VERASONICS_VERASONICS_H
#define SONO_FORMATS_READERS_VERASONICS_VERASONICS_H

#include "formats/readers/verasonics/verasonics_rows.h"
#include "formats/readers/verasonics/workspace.h"
#include "formats/subsequences.h"

#define SONO_VS_NONE SIZE_MAX

/* An entry of Event. */
typedef struct {
    size_t tx, rcv; /* entries of TX and Receive, or SONO_VS_NONE */
    size_t slot;    /* of the chosen buffer's ring; SONO_VS_NONE if it does not write there */
    size_t first_row;
    bool adds;       /* to rows that were written before */
    double record_s; /* how long it listens, if its echoes stay in the buffer; otherwise 0 */

    /* Where the sequencer first meets it. The time counts from the last wait of unknown length. */
    size_t turn; /* from 1; 0 if it is never reached */
    size_t n_unknown_waits;
    double time_s;
} sono_vs_event;

typedef struct {
    sono_word mode;
    size_t n_rows, samples_per_row;
    bool is_interleaved;
    double rate_hz;
    double carrier_hz; /* the middle of the band that is kept; NAN if the file does not say */
    double band;       /* its width, as a share of the carrier */
} sono_vs_sampling;

/* Rows of a block, with every step that was added into them. */
typedef struct {
    size_t first_step, n_steps;
    sono_vs_sampling sampling;
    double start_s;
    size_t first_row;
    size_t odd_row;    /* where an interleaved pair's other half begins */
    sono_shot shot;    /* without its receive aperture */
    uint64_t aperture; /* a key of the element on each column */
    size_t next_part;  /* the same transmit on another aperture, or SONO_VS_NONE */
} sono_vs_acquisition;

/* What one TX fires, or several whose echoes were added. */
typedef struct {
    double *delays_s; /* [element]; NAN if it is silent */
    double *weights;  /* [element], with the pulse's polarity */
    bool sends;
    bool is_mixed;                /* the echoes of different waves were added */
    bool cancels;                 /* those of opposite pulses were, which leaves the harmonic */
    double peak_s;                /* NAN if the file does not say, as for the next two */
    double frequency_hz, n_lobes; /* of the pulse */
    uint64_t pulse;               /* a key of all that TW says */
} sono_vs_wave;

typedef struct {
    sono_input *input;
    sono_workspace w;
    size_t buffer_index, n_slots; /* blocks in its ring */
    size_t n_saved;               /* of those, in RcvData */
    sono_receive_buffer buffer;
    sono_vs_rows rows;
    size_t n_blocks;
    size_t *slots;        /* [block], oldest first: where it lies in the ring */
    double *timestamps_s; /* [frame], if the contents have stamps */

    /* A workspace may have been saved in part. */
    bool has_probe, has_speed, has_events, has_waves;

    /* The probe. */
    double frequency_hz, lens_s; /* one way */
    size_t n_elements;
    bool in_element_order; /* the columns were sorted before they were saved */

    /* The rest lasts until `open` returns. */
    const double *positions_m; /* [element][3] */
    size_t n_events, n_steps;
    sono_vs_event *events;
    sono_vs_event lap;     /* the clock as the sequencer comes round to its start again */
    sono_vs_event **steps; /* [block][step]: the events whose echoes stay, by slot and row */
    size_t oldest;         /* the block of `steps` that is played first */
    sono_vs_wave *waves;   /* [entry of TX], each once it has been read */
    sono_vs_wave sum;      /* of the acquisition that was last asked for */
    double *totals;        /* [element]: its weights, added up */
    double *elements;      /* [column] of that acquisition; NAN if it is unused */
    size_t n_acquisitions, n_shots;
    sono_vs_acquisition *acquisitions;
    sono_shot *shots;
    size_t *first_parts; /* [shot]: its first acquisition */
    sono_subsequence chosen;
} sono_verasonics;

/* The first acquisition of a transmit of the chosen subsequence. */
static inline const sono_vs_acquisition *sono_vs_chosen(const sono_verasonics *v, size_t repeat,
                                                        size_t transmit)
{
    size_t shot = v->chosen.shots[repeat * v->chosen.n_transmits + transmit];
    return &v->acquisitions[v->first_parts[shot]];
}

/* NULL after the last. */
static inline const sono_vs_acquisition *sono_vs_next_part(const sono_verasonics *v,
                                                           const sono_vs_acquisition *a)
{
    return a->next_part == SONO_VS_NONE ? NULL : &v->acquisitions[a->next_part];
}

/* A member of the user's acquisition, or NULL. */
static inline const cJSON *sono_vs_given(const sono_verasonics *v, const char *key)
{
    return sono_json_get(v->input->request->acquisition, key);
}

/* Fails for a count of periods or wavelengths so small that it must be seconds or metres. */
void sono_vs_check_periods(sono_workspace *w, const char *name, size_t entry, double periods);

/* A field in periods of the probe's frequency. */
double sono_vs_read_time_s(sono_verasonics *v, const char *name, size_t entry, double most_periods);

/* The probe, its lens and the sound speed. */
sono_status sono_vs_read_probe(sono_verasonics *v, sono_error *err);

/* Whether the columns were sorted before they were saved. */
sono_status sono_vs_find_column_order(sono_verasonics *v, sono_error *err);

/* Adds the element on each column that a Receive listens to, to v->elements. *sign is -1 if the
 * scanner inverted them all, 0 if there are none, and otherwise 1. */
sono_status sono_vs_add_receivers(double *sign, sono_verasonics *v, size_t rcv);

/* Fills the wave's delays and weights from TX. */
sono_status sono_vs_read_senders(sono_vs_wave *wave, sono_verasonics *v, size_t tx);

/* The events and steps, and the blocks that they write. */
sono_status sono_vs_read_sequence(sono_verasonics *v, sono_error *err);

/* The acquisitions of a block, with their rows and sampling. */
sono_status sono_vs_read_acquisitions(sono_verasonics *v, sono_error *err);

/* Sets v->sum and v->elements to what an acquisition fired and where it listened. */
sono_status sono_vs_read_wave(sono_verasonics *v, const sono_vs_acquisition *a, sono_error *err);

/* Merges the acquisitions into shots. */
sono_status sono_vs_list_shots(sono_verasonics *v, sono_error *err);

/* The chosen subsequence's rows, channels, waves and time zero. */
sono_status sono_vs_read_transmits(sono_verasonics *v, sono_error *err);

/* Gives each event its turn and time. */
sono_status sono_vs_follow_events(sono_verasonics *v, sono_error *err);

/* The chosen subsequence's timestamps and frame rate; or, for frames as they were sent, those of
 * whole blocks. */
sono_status sono_vs_time_frames(sono_verasonics *v, sono_error *err);

/* How many transmits the user's acquisition describes; 0 if it does not say. */
size_t sono_vs_count_given_transmits(const sono_verasonics *v);

/* Refuses, in one message, whatever neither the workspace nor the user has said. */
sono_status sono_vs_check_complete(sono_verasonics *v, sono_error *err);

#endif
