#include "kernels/flow/overlay.h"

enum { RUN = 16384 };

static void overlay_run(void *context, size_t item, size_t worker)
{
    const sono_overlay_job job = *(const sono_overlay_job *)context;
    size_t n_runs = sono_ceil_div(job.n_pixels, RUN), first = item % n_runs * RUN;
    (void)worker;
    for (size_t pixel = first; pixel < SONO_MIN(first + RUN, job.n_pixels); pixel++)
        sono_overlay_pixel(&job, item / n_runs, pixel);
}

sono_status sono_overlay(const sono_overlay_job *job, const sono_target *target, sono_stream stream,
                         sono_error *err)
{
    (void)stream, (void)err; /* only a GPU has them */
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(target))
        return sono_overlay_cuda(job, stream, err);
#endif
    sono_threads_for(target->threads, job->n_frames * sono_ceil_div(job->n_pixels, RUN),
                     overlay_run, (void *)job);
    return SONO_OK;
}
