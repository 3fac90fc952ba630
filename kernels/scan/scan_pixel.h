/* The arithmetic of scan.h at one value, which the CPU and the GPU share. */
#ifndef SONO_KERNELS_SCAN_SCAN_PIXEL_H
#define SONO_KERNELS_SCAN_SCAN_PIXEL_H

#include "kernels/scan/scan.h"

SONO_BEGIN_C

typedef struct {
    sono_gate_problem problem;
    float *out;
    const float *in;
    size_t n_values;
} sono_gate_job;

SONO_INLINE float sono_gate_level(const sono_gate_job *job, size_t at)
{
    if (job->problem.dtype == SONO_C64)
        return hypotf(job->in[2 * at], job->in[2 * at + 1]);
    return job->problem.is_signed ? job->in[at] : fabsf(job->in[at]);
}

SONO_INLINE void sono_gate_column(const sono_gate_job *job, size_t index)
{
    const sono_gate_problem *p = &job->problem;
    const size_t top = index / p->n_columns * p->n_rows * p->n_columns + index % p->n_columns;
    size_t best = p->first_row;
    float peak = NAN;
    for (size_t row = p->first_row; row < p->first_row + p->n_gated; row++) {
        const float level = sono_gate_level(job, top + row * p->n_columns);
        if (level > peak || isnan(peak)) {
            peak = level;
            best = row;
        }
    }
    if (!p->gives_depth || !(peak > p->threshold)) {
        job->out[index] = p->gives_depth ? NAN : peak;
        return;
    }
    float shift = 0;
    if (best > p->first_row && best + 1 < p->first_row + p->n_gated) {
        const float above = peak - sono_gate_level(job, top + (best - 1) * p->n_columns);
        const float below = peak - sono_gate_level(job, top + (best + 1) * p->n_columns);
        shift = above + below > 0 ? 0.5f * (above - below) / (above + below) : 0;
    }
    job->out[index] = (float)(p->first_depth_m + ((double)best + shift) * p->step_m);
}

typedef struct {
    sono_stitch_problem problem;
    sono_pose back; /* from the coordinates of `to` */
    float *joined, *counts;
    const float *in;
    size_t first[3], count[3]; /* along x, y and z: the part of `to` that the frame may reach */
    size_t n_pixels;           /* in that part */
} sono_stitch_job;

/* Finds the pixel before a coordinate, and the share of the next. False if it is off the axis. */
SONO_INLINE bool sono_stitch_locate(size_t *pixel, float *share, const sono_axis *axis, double at,
                                    double half_thickness_m)
{
    *pixel = 0;
    *share = 0;
    if (axis->count == 1)
        return fabs(at - axis->first) <= half_thickness_m;
    const double steps = (at - axis->first) / sono_axis_step(axis),
                 last = (double)(axis->count - 1);
    if (!(steps >= -SONO_STITCH_SLACK && steps <= last + SONO_STITCH_SLACK))
        return false;
    *pixel = (size_t)SONO_MAX(SONO_MIN(steps, last - 1), 0.0);
    const double rest = steps - (double)*pixel;
    *share = rest < SONO_STITCH_SLACK ? 0 : rest > 1 - SONO_STITCH_SLACK ? 1 : (float)rest;
    return true;
}

SONO_INLINE void sono_stitch_value(const sono_stitch_job *job, size_t at, float re, float im)
{
    const sono_stitch_problem *p = &job->problem;
    if ((p->zero_is_unseen && re == 0 && im == 0) || !isfinite(re + im))
        return;
    float *joined = job->joined + (p->is_coherent ? 2 : 1) * at;
    if (p->mode == SONO_STITCH_MAX) {
        *joined = fabsf(re) > fabsf(*joined) ? re : *joined;
        return;
    }
    const float values[2] = {re, im}, count = p->mode == SONO_STITCH_MEAN ? ++job->counts[at] : 0;
    for (int k = 0; k < (p->is_coherent ? 2 : 1); k++)
        joined[k] += count ? (values[k] - joined[k]) / count : values[k];
}

SONO_INLINE void sono_stitch_pixel(const sono_stitch_job *job, size_t i)
{
    const sono_stitch_problem *p = &job->problem;
    const sono_grid *from = &p->from;
    const size_t line = i / job->count[0];
    const sono_pixel pixel =
        sono_pixel_at(&p->to, job->first[0] + i % job->count[0],
                      job->first[1] + line % job->count[1], job->first[2] + line / job->count[1]);
    sono_point at = sono_pose_apply(&job->back, pixel.at_m);
    if (from->kind == SONO_GRID_SECTOR) {
        const sono_point way = sono_step(at, -1, from->apex_m);
        at.x = atan2(way.x, way.z);
        at.y = way.y + from->y.first;
        at.z = sqrt(way.x * way.x + way.z * way.z);
    }
    size_t x, y, z;
    float shares[3];
    if (!sono_stitch_locate(&y, &shares[1], &from->y, at.y, p->half_thickness_m) ||
        !sono_stitch_locate(&x, &shares[0], &from->x, at.x, p->half_thickness_m) ||
        !sono_stitch_locate(&z, &shares[2], &from->z, at.z, p->half_thickness_m))
        return;
    for (size_t image = 0; image < p->n_images; image++) {
        float re = 0, im = 0;
        for (unsigned corner = 0; corner < 8; corner++) {
            float weight = 1;
            for (unsigned a = 0; a < 3; a++)
                weight *= corner >> a & 1 ? shares[a] : 1 - shares[a];
            if (weight == 0)
                continue;
            const size_t row = image * from->z.count + z + (corner >> 2);
            const size_t k =
                (row * from->y.count + y + (corner >> 1 & 1)) * from->x.count + x + (corner & 1);
            re += weight * (p->dtype == SONO_F32 ? job->in[k]
                            : p->is_coherent     ? job->in[2 * k]
                                                 : hypotf(job->in[2 * k], job->in[2 * k + 1]));
            im += p->is_coherent ? weight * job->in[2 * k + 1] : 0;
        }
        sono_stitch_value(job, image * sono_grid_size(&p->to) + pixel.index, re, im);
    }
}

sono_status sono_gate_cuda(const sono_gate_job *job, sono_stream stream, sono_error *err);
sono_status sono_stitch_cuda(const sono_stitch_job *job, sono_stream stream, sono_error *err);

SONO_END_C

#endif
