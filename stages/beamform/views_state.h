/* What the files of stages/beamform/views.h share. */
#ifndef SONO_STAGES_BEAMFORM_VIEWS_STATE_H
#define SONO_STAGES_BEAMFORM_VIEWS_STATE_H

#include "kernels/views/sums.h"
#include "kernels/views/tracer.h"
#include "stages/beamform/survey.h"
#include "stages/beamform/views.h"

typedef struct {
    sono_layers layers;
    sono_das_setup setup;
} sono_path_legs;

struct sono_views {
    sono_views_keys keys;
    const sono_format *in;
    sono_layers layers;
    sono_grid grid;
    cJSON *names, *outline;
    sono_path_legs paths[SONO_N_PATHS];
    sono_view_job job;
    sono_survey survey; /* if a surface is to be found */

    sono_stage *stage;
    const sono_target *target;
    sono_view_sums sums;
    sono_tracer tracer;
    void *samples, *images; /* complex64, of one frame; NULL if the stage's own are */
    void *device_points;
    bool has_lost_surface;
    size_t n_warnings;
};

/* Reads the keys, and makes the legs of the paths. Destroy it after a failure too. */
sono_status sono_views_create(sono_views **out, const sono_views_keys *keys, const sono_format *in,
                              sono_error *err);

/* Places the legs on v->target, and starts the survey, which must have been planned. */
sono_status sono_views_place(sono_views *v, sono_error *err);

/* Starts the tracer, if any path moves. */
sono_status sono_views_start_tracer(sono_views *v, sono_error *err);

/* The default of `grid`, for the axes that it leaves out. Destroy it after a failure too. */
sono_status sono_views_choose_grid(sono_grid *out, const cJSON *json, const sono_format *in,
                                   const sono_layers *layers, const sono_view_list *views,
                                   sono_error *err);

#endif
