/* beamform with `views`, or with a bottom_m that is "auto". The stage hands these jobs over whole:
 * each function does what the stage's callback of that name would. */
#ifndef SONO_STAGES_BEAMFORM_VIEWS_H
#define SONO_STAGES_BEAMFORM_VIEWS_H

#include "kernels/das/das.h"
#include "model/aperture.h"
#include "stages/beamform/moving.h"

typedef struct sono_views sono_views;

/* The stage's keys. */
typedef struct {
    const cJSON *views, *layers, *grid;
    sono_aperture aperture;
    sono_interpolation interpolation;
    sono_precision precision;
    sono_method method;
    sono_moving *moving;
} sono_views_keys;

bool sono_views_are_wanted(const cJSON *views, const cJSON *layers, const sono_acquisition *a);

/* Destroy it after a failure too. */
sono_status sono_views_configure(sono_views **out, sono_stage *stage, const sono_views_keys *keys,
                                 const sono_format *in, sono_format *format, sono_error *err);
void sono_views_destroy(sono_views **views);

/* Without `views` there is an image for each transmit, unless this is called. */
void sono_views_sum_transmits(sono_views *views);

sono_status sono_views_prepare(sono_views *views, sono_stage *stage);
sono_status sono_views_start(sono_views *views, sono_stage *stage, sono_error *err);

/* All the work is done here, once every transmit is in. */
sono_status sono_views_end(sono_views *views, const sono_work *work, sono_error *err);

sono_status sono_views_reference(const sono_views *views, sono_stage *stage, sono_query *query,
                                 sono_error *err);

#endif
