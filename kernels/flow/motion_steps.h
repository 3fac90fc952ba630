/* The steps of a motion estimate. Reference: kernels/flow/ref/motion.c. Planes are complex64
 * [estimate][plane][z][y][x], and each line is a row along x. */
#ifndef SONO_KERNELS_FLOW_MOTION_STEPS_H
#define SONO_KERNELS_FLOW_MOTION_STEPS_H

#include "kernels/flow/motion_pixel.h"
#include "kernels/flow/steps.h"

typedef struct {
    sono_motion_plan plan;
    sono_motion_call call;
    size_t n_pixels, n_rows;
    int first_plane, n_planes; /* of each estimate, that `correlate` and `average` give */
    int axis;                  /* for `average` */
    sono_phasor *to;
    const sono_phasor *from;
    const sono_phasor *trend;
    const sono_phasor *averaged; /* all the planes */
    float *powers;               /* for `mask`: each pixel's, and then the largest */
    float least_share;
} sono_motion_job;

SONO_INLINE bool sono_is_inside(int index, int count, int margin)
{
    return index >= margin && index < count - margin;
}

/* A line is a row of one plane. The planes of a row come together, so that they find its frames in
 * the cache. */
SONO_INLINE void sono_correlate_step(const sono_motion_job *job, size_t line, size_t first,
                                     size_t n)
{
    const sono_motion_plan *p = &job->plan;
    const size_t plane = line % job->n_planes, row = line / job->n_planes % job->n_rows;
    const size_t estimate = line / job->n_planes / job->n_rows, pixel = row * p->counts[0] + first;
    const int kind = job->first_plane + (int)plane, x = (int)first;
    const sono_lag lag = sono_lag_of(p, kind);
    const bool has_row = sono_is_inside((int)(row % p->counts[1]), p->counts[1], lag.margin[1]) &&
                         sono_is_inside((int)(row / p->counts[1]), p->counts[2], lag.margin[2]);
    const int begin = SONO_MAX(lag.margin[0] - x, 0);
    const int end = SONO_MIN(p->counts[0] - lag.margin[0] - x, (int)n);
    float re[SONO_RUN] = {0}, im[SONO_RUN] = {0};
    ptrdiff_t ahead = 0, behind = 0;
    for (int a = 2; a >= 0; a--) {
        ahead = ahead * p->counts[a] + lag.ahead[a];
        behind = behind * p->counts[a] + lag.behind[a];
    }
    for (size_t f = 0; has_row && begin < end && f + 1 < p->problem.n_frames; f++) {
        const ptrdiff_t at = (ptrdiff_t)((estimate + f) * job->n_pixels + pixel) + begin;
        const sono_phasor *next = (const sono_phasor *)job->call.next + (at + ahead);
        const sono_phasor *before = (const sono_phasor *)job->call.before + (at - behind);
        const int offset = SONO_RUN == 1 ? 0 : begin, length = SONO_RUN == 1 ? 1 : end - begin;
        for (int i = 0; i < length && kind == SONO_PLANE_POWER; i++)
            re[offset + i] += 0.5F * (sono_phasor_power(next[i]) + sono_phasor_power(before[i]));
        for (int i = 0; i < length && kind != SONO_PLANE_POWER; i++) {
            const sono_phasor product = sono_phasor_cross(next[i], before[i]);
            re[offset + i] += product.re;
            im[offset + i] += product.im;
        }
    }
    sono_phasor *out = job->to + (estimate * job->n_planes + plane) * job->n_pixels + pixel;
    for (size_t i = 0; i < n; i++)
        out[i] = kind < p->n_first_planes
                     ? sono_phasor_of(re[i], im[i])
                     : sono_phasor_cross(sono_phasor_of(re[i], im[i]),
                                         sono_phasor_unit(job->trend[pixel + i]));
}

/* Along one axis, with a Hann window whose weights add up to about 1. Each weight follows from the
 * last by a rotation. */
SONO_INLINE void sono_average_step(const sono_motion_job *job, size_t line, size_t first, size_t n)
{
    const int *counts = job->plan.counts, axis = job->axis, count = counts[axis];
    const size_t row = line % job->n_rows;
    const int index = (int)(axis == 0 ? first : axis == 1 ? row % counts[1] : row / counts[1]);
    const ptrdiff_t pitch = axis == 0   ? 1
                            : axis == 1 ? counts[0]
                                        : (ptrdiff_t)counts[0] * counts[1];
    const float half_width = job->plan.half_widths[axis], radians = (float)SONO_PI / half_width;
    const int reach = (int)fminf(half_width, (float)count), span = axis ? 1 : (int)n;
    const int least = SONO_MAX(-reach, 1 - index - span), most = SONO_MIN(reach, count - 1 - index);
    const sono_phasor step = sono_phasor_at(radians);
    const ptrdiff_t at = (ptrdiff_t)(line * counts[0] + first);
    sono_phasor turn = sono_phasor_at(radians * (float)least), sums[SONO_RUN] = {{0, 0}};
    for (int t = least; t <= most; t++, turn = sono_phasor_times(turn, step)) {
        const float weight = (0.5F + 0.5F * turn.re) / half_width;
        const bool is_whole = axis || SONO_RUN == 1;
        const int begin = is_whole ? 0 : SONO_MAX(-index - t, 0);
        const int end = is_whole ? (int)n : SONO_MIN(count - index - t, (int)n);
        for (int i = begin; i < end; i++)
            sums[i] = sono_phasor_plus(sums[i], weight, job->from[at + t * pitch + i]);
    }
    for (size_t i = 0; i < n; i++)
        job->to[at + i] = sums[i];
}

SONO_INLINE void sono_estimate_step(const sono_motion_job *job, size_t line, size_t first, size_t n)
{
    const sono_motion_plan *p = &job->plan;
    const size_t estimate = line / job->n_rows, row = line % job->n_rows;
    for (size_t x = first; x < first + n; x++) {
        const size_t pixel = row * p->counts[0] + x;
        const sono_phasor *planes = job->averaged + estimate * p->n_planes * job->n_pixels + pixel;
        const float power = planes[SONO_PLANE_POWER * job->n_pixels].re;
        sono_estimate_pixel(job->call.out + estimate * job->n_pixels + pixel, p, planes,
                            job->n_pixels, x, row / p->counts[1],
                            job->call.speeds ? job->call.speeds[pixel] : 1);
        if (job->powers)
            job->powers[pixel] = isfinite(power) ? power : 0;
    }
}

/* Here a line is a whole component. */
SONO_INLINE void sono_mask_step(const sono_motion_job *job, size_t line, size_t first, size_t n)
{
    float *out = job->call.out + line * job->n_pixels;
    for (size_t i = first; i < first + n; i++)
        if (job->powers[i] < job->least_share * job->powers[job->n_pixels] && isfinite(out[i]))
            out[i] = 0;
}

#endif
