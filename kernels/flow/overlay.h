/* Flow laid over a B-mode image. Arrays are in the target's space, as for pixels.h. */
#ifndef SONO_KERNELS_FLOW_OVERLAY_H
#define SONO_KERNELS_FLOW_OVERLAY_H

#include "kernels/pixels/pixel_job.h"

SONO_BEGIN_C

/* out[frame][0] is bmode[frame]. out[frame][1] is the velocity, or with none the power in decibels;
 * and NaN unless that power is above -threshold_db and the speed above min_speed. */
typedef struct {
    float *out;
    const float *bmode, *velocity, *power; /* [frame][pixel]; one of the last two may be NULL */
    const float *gate;  /* [frame][pixel]: no flow is shown where it is 0; or NULL */
    const float *peaks; /* [frame]: the power that is 0 dB; NULL if it is in decibels already */
    float threshold_db, min_speed;
    size_t n_frames, n_pixels;
} sono_overlay_job;

sono_status sono_overlay(const sono_overlay_job *job, const sono_target *target, sono_stream stream,
                         sono_error *err);

/* The float64 reference for a value of plane 1 of one frame on the host, which reads no `peaks`:
 * `peak` is NULL or stands in for them. */
double sono_overlay_ref(const sono_overlay_job *job, const double *peak, size_t pixel);

/* ---- For the units ---- */

sono_status sono_overlay_cuda(const sono_overlay_job *job, sono_stream stream, sono_error *err);

SONO_INLINE void sono_overlay_pixel(const sono_overlay_job *job, size_t frame, size_t pixel)
{
    const float floor_db = 2000; /* under any threshold, when halved */
    size_t i = frame * job->n_pixels + pixel;
    float db = !job->power ? 0
               : job->peaks
                   ? sono_pixel_decibels(fabsf(job->power[i]), job->peaks[frame], floor_db) / 2
                   : job->power[i];
    float flow = job->velocity ? job->velocity[i] : db;
    bool is_shown = db > -job->threshold_db && (!job->velocity || fabsf(flow) > job->min_speed) &&
                    (!job->gate || job->gate[i] != 0);
    float *out = job->out + frame * job->n_pixels + i;
    out[0] = job->bmode[i];
    out[job->n_pixels] = is_shown ? flow : NAN;
}

SONO_END_C

#endif
