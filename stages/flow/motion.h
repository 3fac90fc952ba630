/* What the stages that turn phase into motion share. */
#ifndef SONO_STAGES_FLOW_MOTION_H
#define SONO_STAGES_FLOW_MOTION_H

#include "kernels/flow/motion.h"
#include "stages/flow/slow_time.h"

#define SONO_VELOCITY_VECTOR "velocity_vector" /* [component], in m/s along the axes */
#define SONO_DISPLACEMENT "displacement"       /* in metres, positive away from the probe */

/* Refuses an input from which no velocity follows, and gives the speed at which its phase turns by
 * pi from frame to frame. */
sono_status sono_need_velocities(double *nyquist_m_per_s, sono_stage *stage, const sono_format *in,
                                 sono_error *err);

/* A pixel's sound speed over the format's, which is that of the deepest layer. */
double sono_relative_speed(const sono_format *in, size_t pixel);

/* Reads a list [x, z] or [x, y, z] into x, y and z. A volume needs the second; with the first, y is
 * left as it is. */
sono_status sono_read_xyz(double out_m[3], const cJSON *json, const sono_grid *grid,
                          const char *key, sono_error *err);

/* Reads the key kernel_m: such a list, one width for all axes, or NULL for default_m. */
sono_status sono_read_kernel(double out_m[3], const cJSON *json, double default_m,
                             const sono_grid *grid, sono_error *err);

/* The part of a stage's state that runs a sono_motion. */
typedef struct {
    sono_motion problem;
    size_t n_at_once;
    float *speeds; /* on the host; NULL unless the image was formed through layers */

    sono_space space;
    void *scratch, *placed_speeds;
    const float *speeds_in_force, *speeds_to_place;
} sono_motion_stage;

/* Fills in the problem, with no gates. The kernel is n_wavelengths wide by default. */
sono_status sono_motion_stage_configure(sono_motion_stage *m, sono_stage *stage,
                                        const sono_format *in, sono_motion_kind kind,
                                        const cJSON *kernel_m, double n_wavelengths,
                                        sono_error *err);

/* Returns the bytes that start takes in the target's space, for calls of up to n_estimates. */
size_t sono_motion_stage_prepare(sono_motion_stage *m, size_t n_estimates);
sono_status sono_motion_stage_start(sono_motion_stage *m, sono_stage *stage, sono_error *err);

/* For a state that lasts the whole run: takes on the problem of a configured one. */
void sono_motion_stage_retune(sono_motion_stage *m, const sono_motion_stage *from);

/* Any number of estimates, as in sono_motion_call. */
sono_status sono_motion_stage_run(sono_motion_stage *m, float *out, const float *before,
                                  const float *next, size_t n_estimates, const sono_work *work,
                                  sono_error *err);

/* Answers a query whose output frame is one estimate or several. `before` and `next` are images in
 * the dtype of the query's input. */
sono_status sono_motion_stage_answer(const sono_motion_stage *m, sono_stage *stage,
                                     sono_query *query, const void *before, const void *next,
                                     sono_error *err);

void sono_motion_stage_release(sono_motion_stage *m);

/* The second image of an ensemble. */
static inline const void *sono_second_image(const sono_frames *ensemble)
{
    const sono_format *f = ensemble->format;
    return (const char *)ensemble->data + sono_grid_size(&f->grid) * sono_dtype_bytes(f->dtype);
}

#endif
