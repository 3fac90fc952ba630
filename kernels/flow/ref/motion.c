/* Motion estimates in float64, plane by plane and pixel by pixel. */
#include "kernels/flow/ref/images.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/flow/motion_pixel.h"

typedef struct {
    sono_motion_plan plan;
    const sono_ensemble_view *before, *next;
    size_t n_pixels;
    int first_plane;
    sono_phasor *planes, *trend, *spare; /* a spare plane for each thread */
} job;

static sono_phasor sum_products(const job *j, int plane, size_t pixel)
{
    const int *counts = j->plan.counts;
    sono_lag lag = sono_lag_of(&j->plan, plane);
    sono_phasor sum = {0, 0};
    size_t ahead = pixel, behind = pixel;
    for (int axis = 0; axis < 3; axis++) {
        int index = sono_index_along(counts, axis, pixel);
        if (index < lag.margin[axis] || index >= counts[axis] - lag.margin[axis])
            return sum;
        ahead += lag.ahead[axis] * sono_pitch_along(counts, axis);
        behind -= lag.behind[axis] * sono_pitch_along(counts, axis);
    }
    for (size_t f = 0; f + 1 < j->plan.problem.n_frames; f++) {
        sono_phasor a = sono_view_value(j->next, f, ahead),
                    b = sono_view_value(j->before, f, behind);
        if (plane == SONO_PLANE_POWER)
            sum.re += (sono_phasor_power(a) + sono_phasor_power(b)) / 2;
        else
            sum = sono_phasor_plus(sum, 1, sono_phasor_cross(a, b));
    }
    return plane < j->plan.n_first_planes
               ? sum
               : sono_phasor_cross(sum, sono_phasor_unit(j->trend[pixel]));
}

static void average(sono_phasor *out, const sono_phasor *in, const job *j, int axis,
                    double half_width)
{
    const int *counts = j->plan.counts;
    int reach = (int)fmin(half_width, counts[axis]);
    memset(out, 0, j->n_pixels * sizeof *out);
    for (int t = -reach; t <= reach; t++) {
        double weight = pow(cos(SONO_PI / 2 * t / half_width), 2) / half_width;
        for (size_t pixel = 0; pixel < j->n_pixels; pixel++) {
            int index = sono_index_along(counts, axis, pixel) + t;
            if (index >= 0 && index < counts[axis])
                out[pixel] = sono_phasor_plus(out[pixel], weight,
                                              in[pixel + t * sono_pitch_along(counts, axis)]);
        }
    }
}

static void average_plane(sono_phasor *plane, sono_phasor *spare, const job *j, float n_widths)
{
    for (int axis = 0; axis < 3; axis++)
        if (n_widths * j->plan.half_widths[axis] > 1)
            average(plane, memcpy(spare, plane, j->n_pixels * sizeof *plane), j, axis,
                    n_widths * j->plan.half_widths[axis]);
}

static void make_plane(void *context, size_t item, size_t worker)
{
    const job *j = context;
    int plane = j->first_plane + (int)item;
    sono_phasor *out = j->planes + plane * j->n_pixels, *spare = j->spare + worker * j->n_pixels;
    for (size_t pixel = 0; pixel < j->n_pixels; pixel++)
        out[pixel] = sum_products(j, plane, pixel);
    average_plane(out, spare, j, 1);
}

sono_status sono_motion_ref(double **out, const sono_motion *m, const sono_ensemble_view *before,
                            const sono_ensemble_view *next, const float *speeds,
                            sono_threads *threads, sono_error *err)
{
    size_t n = sono_grid_size(&m->grid);
    job j = {sono_motion_plan_of(m), before, next, .n_pixels = n};
    j.planes = calloc((j.plan.n_planes + 1 + sono_threads_count(threads)) * n, sizeof *j.planes);
    *out = calloc(sono_motion_components(m) * n, sizeof **out);
    if (!j.planes || !*out) {
        free(j.planes);
        return sono_fail_memory(err);
    }
    j.trend = j.planes + j.plan.n_planes * n;
    j.spare = j.trend + n;
    sono_threads_for(threads, j.plan.n_first_planes, make_plane, &j);
    if (m->kind == SONO_MOTION_VECTOR)
        average_plane(memcpy(j.trend, j.planes, n * sizeof *j.trend), j.spare, &j,
                      SONO_TREND_WIDTHS);
    j.first_plane = j.plan.n_first_planes;
    sono_threads_for(threads, j.plan.n_planes - j.first_plane, make_plane, &j);
    const sono_phasor *powers = j.planes + SONO_PLANE_POWER * n;
    double least_power = 0;
    for (size_t pixel = 0; m->range_db && pixel < n; pixel++)
        least_power = fmax(least_power, powers[pixel].re * pow(10, -m->range_db / 10));
    for (size_t pixel = 0; pixel < n; pixel++)
        if (!(powers[pixel].re < least_power))
            sono_estimate_pixel(*out + pixel, &j.plan, j.planes + pixel, n,
                                sono_index_along(j.plan.counts, 0, pixel),
                                sono_index_along(j.plan.counts, 2, pixel),
                                speeds ? speeds[pixel] : 1);
    free(j.planes);
    return SONO_OK;
}
