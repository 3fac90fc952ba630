#include "kernels/scan/scan_pixel.h"

/* Values that are worth handing to a thread. */
enum { GATED_RUN = 256, STITCHED_RUN = 4096 };

static void gate_run(void *context, size_t run, size_t worker)
{
    const sono_gate_job job = *(const sono_gate_job *)context;
    (void)worker;
    for (size_t i = run * GATED_RUN; i < SONO_MIN((run + 1) * GATED_RUN, job.n_values); i++)
        sono_gate_column(&job, i);
}

sono_status sono_gate_peaks(float *out, const float *in, size_t n_images,
                            const sono_gate_problem *p, const sono_target *target,
                            sono_stream stream, sono_error *err)
{
    sono_gate_job job = {*p, out, in, n_images * p->n_columns};
    (void)stream, (void)err; /* only a GPU has them */
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(target))
        return sono_gate_cuda(&job, stream, err);
#endif
    sono_threads_for(target->threads, sono_ceil_div(job.n_values, GATED_RUN), gate_run, &job);
    return SONO_OK;
}

/* The pixels of an axis that lie between two coordinates. */
static void clip_axis(sono_stitch_job *job, int index, const sono_axis *axis, double low_m,
                      double high_m)
{
    double first = 0, last = axis->first >= low_m && axis->first <= high_m ? 0 : -1;
    if (axis->count > 1) {
        const double a = (low_m - axis->first) / sono_axis_step(axis);
        const double b = (high_m - axis->first) / sono_axis_step(axis);
        first = fmax(ceil(fmin(a, b)), 0);
        last = fmin(floor(fmax(a, b)), (double)(axis->count - 1));
    }
    job->first[index] = first <= last ? (size_t)first : 0;
    job->count[index] = first <= last ? (size_t)(last - first) + 1 : 0;
    job->n_pixels *= job->count[index];
}

static void stitch_run(void *context, size_t run, size_t worker)
{
    const sono_stitch_job job = *(const sono_stitch_job *)context;
    (void)worker;
    for (size_t i = run * STITCHED_RUN; i < SONO_MIN((run + 1) * STITCHED_RUN, job.n_pixels); i++)
        sono_stitch_pixel(&job, i);
}

sono_status sono_stitch(float *joined, float *counts, bool *overlaps, const float *in,
                        const sono_pose *pose, const sono_stitch_problem *p,
                        const sono_target *target, sono_stream stream, sono_error *err)
{
    sono_stitch_job job = {*p, sono_pose_inverse(pose), joined, counts, in, .n_pixels = 1};
    sono_box box = sono_grid_box(&p->from);
    /* An arc bulges between a sector's columns. */
    const double half_turn = p->from.kind == SONO_GRID_SECTOR ? sono_axis_step(&p->from.x) / 2 : 0;
    const double margin_m =
        p->half_thickness_m + 1e-8 + (1 - cos(half_turn)) * fmax(p->from.z.first, p->from.z.last);
    box.low_m = sono_step(box.low_m, -margin_m, (sono_point){1, 1, 1});
    box.high_m = sono_step(box.high_m, margin_m, (sono_point){1, 1, 1});
    box = sono_pose_box(pose, &box);
    clip_axis(&job, 0, &p->to.x, box.low_m.x, box.high_m.x);
    clip_axis(&job, 1, &p->to.y, box.low_m.y, box.high_m.y);
    clip_axis(&job, 2, &p->to.z, box.low_m.z, box.high_m.z);
    *overlaps = job.n_pixels > 0;
    (void)stream, (void)err; /* only a GPU has them */
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(target))
        return *overlaps ? sono_stitch_cuda(&job, stream, err) : SONO_OK;
#endif
    sono_threads_for(target->threads, sono_ceil_div(job.n_pixels, STITCHED_RUN), stitch_run, &job);
    return SONO_OK;
}
