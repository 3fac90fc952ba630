/* bottom_m: "auto". Each frame is first imaged as if the layer above that interface went on for
 * ever, and the interface is found in that image. The image does not depend on the stage's grid. */
#ifndef SONO_STAGES_BEAMFORM_SURVEY_H
#define SONO_STAGES_BEAMFORM_SURVEY_H

#include "kernels/problems.h"
#include "kernels/views/moveout.h"

/* The field that holds the surface of each frame: float32 [point][x, z], or NaN. */
extern const sono_field_spec sono_field_surface;

/* The image from one cone of directions. */
typedef struct {
    sono_das_setup setup;
    const sono_das_variant *variant;
    void *plan;
} sono_survey_cone;

typedef struct {
    const sono_layers *layers;
    sono_layers above; /* borrows their vertices */
    sono_surface_search search;
    sono_grid grid; /* of that search */

    /* Straight ahead, and for a coarse probe also to each side. Those two are tried only if the
     * first shows no surface, or one that is steeper than ample_slope. */
    sono_survey_cone cones[3];
    size_t n_cones;
    double ample_slope;

    sono_gather gathers[SONO_N_GATHERS];
    sono_box span; /* of the probe and the stage's pixels */

    const sono_target *target;
    void *image, *envelope; /* in the target's space */
    float *on_host;         /* the envelope, scratch, and the gathers' traces */
    sono_event is_on_host;

    /* Of the last frame. */
    sono_surface surface;
    sono_vertex *nodes; /* [interface][node] */
    size_t n_nodes;
} sono_survey;

/* The layers must outlive it, and it must not move. Destroy it after a failure too. */
sono_status sono_survey_create(sono_survey *out, const sono_format *channels,
                               const sono_layers *layers, const sono_grid *grid, sono_error *err);
void sono_survey_destroy(sono_survey *survey);

/* Chooses a kernel, and returns the bytes that start takes in the target's space. */
size_t sono_survey_plan(sono_survey *survey, const sono_target *target, size_t free_bytes);
sono_status sono_survey_start(sono_survey *survey, sono_error *err);

/* A frame of complex64 takes both calls in turn. The second waits for the work that the first has
 * queued, and sets `surface`, and `nodes` if one was seen. */
sono_status sono_survey_begin(sono_survey *survey, const void *iq, sono_stream stream,
                              sono_error *err);
sono_status sono_survey_finish(sono_survey *survey, const void *iq, sono_stream stream,
                               sono_error *err);

/* Writes the value of sono_field_surface. */
void sono_survey_describe(void *field, const sono_survey *survey);

#endif
