/* What beamform adds for real photoacoustic RF. Every method takes each trace's offset off.
 * Back-projection is then delay and sum on the ordinary kernels: of other terms
 * (kernels/traces/pressure.h), and with receive legs that weigh by solid angle. For any other input
 * these calls do nothing. */
#ifndef SONO_STAGES_BEAMFORM_PHOTOACOUSTIC_H
#define SONO_STAGES_BEAMFORM_PHOTOACOUSTIC_H

#include "kernels/problems.h"
#include "kernels/traces/pressure.h"
#include "pipeline/stage.h"

typedef struct {
    sono_pressure_problem terms; /* of no traces for any other input */
    bool back_projects;
    sono_format channels;         /* the input, with... */
    sono_acquisition acquisition; /* ...a shallow copy of its acquisition, with... */
    sono_point *normals;          /* ...these, which face the grid */
    sono_space space;
    void *device_traces;
    void *weight_sums; /* a float for each pixel, in that space */
} sono_photoacoustic;

static inline bool sono_is_photoacoustic_rf(const sono_format *channels)
{
    return channels->acquisition->wave == SONO_WAVE_NONE && !sono_dtype_is_complex(channels->dtype);
}

/* In configure, before the legs are made from out->channels. Destroy it after a failure too. */
sono_status sono_photoacoustic_create(sono_photoacoustic *out, sono_stage *stage,
                                      const sono_format *in, const sono_grid *grid,
                                      bool back_projects, sono_error *err);
void sono_photoacoustic_destroy(sono_photoacoustic *pa);

/* In configure, once the legs are otherwise whole. */
void sono_photoacoustic_weigh_legs(const sono_photoacoustic *pa, sono_das_setup *setup);

/* What start takes in the target's space. */
size_t sono_photoacoustic_bytes(const sono_photoacoustic *pa, const sono_das_problem *problem);

/* After the setup has been placed, and before a kernel tabulates its legs. */
sono_status sono_photoacoustic_start(sono_photoacoustic *pa, sono_das_setup *setup,
                                     const sono_target *target, sono_error *err);

/* Turns the work's traces, which `samples` holds as complex64, into the terms of the sum. */
sono_status sono_photoacoustic_run(const sono_photoacoustic *pa, float *samples,
                                   const sono_work *work, sono_error *err);

/* Has `answer`, a stage's reference, answer the query from the float64 terms of its frame. */
typedef sono_status sono_answerer(sono_stage *stage, const void *state, sono_query *query,
                                  sono_error *err);
sono_status sono_photoacoustic_answer(const sono_photoacoustic *pa, sono_answerer *answer,
                                      sono_stage *stage, const void *state, sono_query *query,
                                      sono_error *err);

/* What the float64 sum at a pixel is multiplied by, so that its weights add to 1. */
double sono_photoacoustic_scale_ref(const sono_photoacoustic *pa, const sono_das_problem *problem,
                                    size_t pixel);

#endif
