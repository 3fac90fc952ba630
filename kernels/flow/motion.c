#include "kernels/flow/motion_steps.h"

#include "kernels/pixels/pixels.h"

static const sono_axis *axis_of(const sono_grid *grid, int axis)
{
    return axis == 0 ? &grid->x : axis == 1 ? &grid->y : &grid->z;
}

double sono_motion_step_m(const sono_grid *grid, int axis)
{
    bool is_angle = axis == 0 && grid->kind == SONO_GRID_SECTOR;
    return fabs(sono_axis_step(axis_of(grid, axis)) *
                (is_angle ? (grid->z.first + grid->z.last) / 2 : 1));
}

static int count_first_planes(const sono_motion *m)
{
    return m->kind == SONO_MOTION_COLOR          ? SONO_PLANE_Z
           : m->kind == SONO_MOTION_DISPLACEMENT ? SONO_PLANE_X
                                                 : SONO_PLANE_Y + (m->grid.y.count > 1 ? 2 : 0);
}

/* Lags are about two thirds of a wavelength apart across the beam. Closer ones have one more pass
 * of smoothing, which takes one more on each side. Along z they are within a quarter of a
 * wavelength, if the pixels are. */
sono_motion_plan sono_motion_plan_of(const sono_motion *m)
{
    const double across = 0.68, close = 0.6, along = 0.25, most_pixels = 1e8;
    sono_motion_plan p = {.problem = *m, .n_first_planes = count_first_planes(m)};
    p.n_planes = p.n_first_planes;
    for (int a = 0; a < 3; a++) {
        double step_m = sono_motion_step_m(&m->grid, a), step = step_m / m->wavelength_m;
        double stride = a < 2 ? round(across / step) : floor(along / step);
        p.counts[a] = (int)axis_of(&m->grid, a)->count;
        p.half_widths[a] = step_m > 0 ? (float)fmin(m->kernel_m[a] / step_m, most_pixels) : 0;
        p.strides[a] = step_m > 0 ? (int)fmin(fmax(stride, 1), most_pixels) : 1;
        if (m->kind == SONO_MOTION_VECTOR && a < (int)sono_motion_components(m) - 1) {
            p.reaches[a] = SONO_MOST_SEARCH_REACH - (p.strides[a] * step >= close);
            p.n_planes += sono_search_planes(&p, a);
        }
    }
    return p;
}

size_t sono_motion_least_count(const sono_motion *m, int axis)
{
    sono_motion_plan p = sono_motion_plan_of(m);
    return 2 * (size_t)sono_lag_of(&p, p.n_planes - 1).margin[axis] + 1;
}

static size_t count_averaged(const sono_motion *m, size_t n_estimates)
{
    size_t n_searches = m->kind == SONO_MOTION_VECTOR ? sono_motion_components(m) - 1 : 0;
    return n_estimates * sono_grid_size(&m->grid) *
           (count_first_planes(m) +
            n_searches * SONO_SEARCH_ROWS * (2 * SONO_MOST_SEARCH_REACH + 1));
}

/* The averaged planes, and as much again to average them through. The powers reuse the start of
 * that, and a vector's trend its end. */
size_t sono_motion_bytes(const sono_motion *m, size_t n_estimates)
{
    return 2 * count_averaged(m, n_estimates) * sizeof(sono_phasor);
}

static int count_averages(const sono_motion_job *job)
{
    const float *widths = job->plan.half_widths;
    return (widths[0] > 1) + (widths[1] > 1) + (widths[2] > 1);
}

static sono_status run_on_planes(const sono_motion_job *job, sono_step_name step,
                                 const sono_step_queue *queue)
{
    return sono_run_step(queue, step, job, job->call.n_estimates * job->n_planes * job->n_rows,
                         job->plan.counts[0]);
}

/* Averages job->from along each axis. The steps write `out` and `spare` in turn, and end with
 * `out`. */
static sono_status average(sono_motion_job *job, sono_phasor *out, sono_phasor *spare,
                           const sono_step_queue *queue)
{
    int n_left = count_averages(job);
    for (job->axis = 0; job->axis < 3; job->axis++) {
        if (job->plan.half_widths[job->axis] <= 1)
            continue;
        job->to = n_left-- % 2 ? out : spare;
        SONO_TRY(run_on_planes(job, SONO_STEP_average, queue));
        job->from = job->to;
    }
    return SONO_OK;
}

static sono_status make_planes(sono_motion_job job, sono_phasor *out, sono_phasor *spare,
                               const sono_step_queue *queue)
{
    job.from = job.to = count_averages(&job) % 2 ? spare : out;
    SONO_TRY(run_on_planes(&job, SONO_STEP_correlate, queue));
    return average(&job, out, spare, queue);
}

static sono_status search(sono_motion_job job, sono_phasor *averaged, sono_phasor *spare,
                          const sono_step_queue *queue)
{
    sono_motion_job trend = job;
    job.first_plane = job.plan.n_first_planes;
    job.n_planes = job.plan.n_planes - job.first_plane;
    trend.n_planes = 1;
    trend.from = averaged;
    for (int axis = 0; axis < 3; axis++)
        trend.plan.half_widths[axis] *= SONO_TREND_WIDTHS;
    SONO_TRY(average(&trend, spare + job.n_planes * job.n_pixels, spare, queue));
    job.trend = trend.from;
    return make_planes(job, averaged + job.first_plane * job.n_pixels, spare, queue);
}

sono_status sono_motion_run(const sono_motion *m, const sono_motion_call *call,
                            const sono_target *target, sono_stream stream, sono_error *err)
{
    const sono_step_queue queue = {target, stream, err};
    size_t n_pixels = sono_grid_size(&m->grid);
    sono_phasor *averaged = call->scratch, *spare = averaged + count_averaged(m, call->n_estimates);
    sono_motion_job job = {.plan = sono_motion_plan_of(m),
                           .call = *call,
                           .n_pixels = n_pixels,
                           .n_rows = n_pixels / m->grid.x.count,
                           .n_planes = count_first_planes(m),
                           .averaged = averaged,
                           .powers = m->range_db ? (float *)spare : NULL,
                           .least_share = (float)pow(10, -m->range_db / 10)};
    SONO_TRY(make_planes(job, averaged, spare, &queue));
    if (m->kind == SONO_MOTION_VECTOR)
        SONO_TRY(search(job, averaged, spare, &queue));
    SONO_TRY(sono_run_step(&queue, SONO_STEP_estimate, &job, call->n_estimates * job.n_rows,
                           m->grid.x.count));
    if (!job.powers)
        return SONO_OK;
    SONO_TRY(
        sono_peaks(job.powers + n_pixels, job.powers, SONO_F32, 1, n_pixels, target, stream, err));
    return sono_run_step(&queue, SONO_STEP_mask, &job, sono_motion_components(m), n_pixels);
}
