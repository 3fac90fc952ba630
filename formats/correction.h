/* Factors that a reader multiplies samples by, for what a file states and an acquisition cannot.
 * Integers then become floating-point numbers. */
#ifndef SONO_FORMATS_CORRECTION_H
#define SONO_FORMATS_CORRECTION_H

#include "formats/field.h"

/* Starts zeroed, which changes nothing. Call the setters once the input's format is settled. */
typedef struct {
    bool is_active;
    sono_dtype stored;
    double phase_rad;
    double *gains;     /* [sample], or NULL */
    bool *is_inverted; /* [trace], or NULL */
    void *integers;    /* some frames, as they are stored */
} sono_correction;

/* Advances the phase of complex samples. */
void sono_correction_turn(sono_correction *c, sono_input *input, double phase_rad);

/* Changes the sign of one trace of every frame. */
sono_status sono_correction_invert(sono_correction *c, sono_input *input, size_t trace,
                                   sono_error *err);

/* For a field with the gain that the scanner gave each sample. If the request has undo_gain, the
 * samples are divided by it; otherwise a note tells of it. */
sono_status sono_correction_undo_gain(sono_correction *c, sono_field curve, sono_error *err);

/* Reads the input's framing, and corrects the frames. */
sono_status sono_correction_read(sono_correction *c, sono_input *input,
                                 const sono_frame_order *order, sono_error *err);

void sono_correction_free(sono_correction *c);

#endif
