/* The tables that localize and track give, and what their stages share. */
#ifndef SONO_STAGES_ULM_BUBBLES_H
#define SONO_STAGES_ULM_BUBBLES_H

#include "model/table.h"
#include "pipeline/stage.h"

/* Makes `out` a table of sono_bubble, or of sono_track_point, that keeps the wavelength and the
 * frame rate of `in`. */
sono_status sono_bubbles_set_table(sono_format *out, const sono_format *in, bool has_tracks,
                                   size_t capacity, sono_error *err);

/* Whether its rows are sono_bubble, or with has_tracks sono_track_point. */
bool sono_format_is_bubbles(const sono_format *f, bool has_tracks);

/* Fails, naming the key, if the source does not state what it follows from. */
sono_status sono_bubbles_wavelength(double *out_m, const sono_format *f, sono_error *err);

#endif
