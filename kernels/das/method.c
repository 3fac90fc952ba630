#include "base/own_memory.h"
#include "kernels/das/method_pixel.h"
#include "kernels/das/parts.h"

#include <stdlib.h>

/* Pixels that are worth handing to a thread. */
enum { WEIGHED_RUN = 256, FINISHED_RUN = 4096 };

static size_t frame_powers_bytes(const sono_das_problem *p)
{
    return sono_method_has_powers(p->method)
               ? sono_das_count_images(p) * sono_grid_size(&p->grid) * sizeof(float)
               : 0;
}

static size_t weights_bytes(const sono_das_problem *p)
{
    bool varies = sono_das_is_weighted(p->transmit_legs, p->n_transmits) ||
                  sono_das_is_weighted(p->receive_legs, p->n_receivers);
    return p->method != SONO_METHOD_DAS && varies ? sono_grid_size(&p->grid) * sizeof(float) : 0;
}

size_t sono_finisher_bytes(const sono_das_problem *problem)
{
    return problem->max_frames * frame_powers_bytes(problem) + weights_bytes(problem);
}

typedef struct {
    float *sums;
    const sono_das_problem *problem;
    const uint64_t *masks;
    const sono_target *target;
} weighing;

static void weigh_run(void *context, size_t run, size_t worker)
{
    const weighing *job = context;
    const sono_das_problem *p = job->problem;
    size_t end = SONO_MIN((run + 1) * WEIGHED_RUN, sono_grid_size(&p->grid));
    (void)worker;
    for (size_t pixel = run * WEIGHED_RUN; pixel < end; pixel++)
        job->sums[pixel] = sono_weigh_pixel(p, job->masks, pixel);
}

static sono_status weigh_part(void *context, const sono_das_problem *part, size_t first_pixel,
                              sono_error *err)
{
    weighing job = *(const weighing *)context;
    job.sums += first_pixel;
    job.problem = part;
    (void)err; /* only a GPU can fail */
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(job.target))
        return sono_weigh_cuda(job.sums, part, job.masks, err);
#endif
    size_t n_runs = sono_ceil_div(sono_grid_size(&part->grid), WEIGHED_RUN);
    sono_threads_for(job.target->threads, n_runs, weigh_run, &job);
    return SONO_OK;
}

sono_status sono_sum_weights(float *sums, const sono_das_problem *p, const sono_target *target,
                             sono_error *err)
{
    uint64_t *masks = calloc(sono_count_masks(p), sizeof *masks);
    if (!masks)
        return sono_fail_memory(err);
    for (size_t t = 0; t < p->n_transmits; t++)
        for (size_t r = 0; r < p->n_receivers; r++)
            masks[t / SONO_MASK_TRANSMITS * p->n_receivers + r] |=
                (uint64_t)(p->trace_of[t * p->n_receivers + r] >= 0) << t % SONO_MASK_TRANSMITS;
    weighing job = {.masks = masks, .target = target};
    job.sums = sums;
    const sono_leg *leg = p->receive_legs;
    bool is_split =
        leg->timing == SONO_TIMING_REFRACTED && !leg->times_s.host && !leg->times_s.device;
    sono_status status = is_split ? sono_das_visit_parts(p, target, weigh_part, &job, err)
                                  : weigh_part(&job, p, 0, err);
    free(masks);
    return status;
}

sono_status sono_finisher_create(sono_finisher *out, const sono_das_problem *problem,
                                 const sono_target *target, sono_error *err)
{
    sono_space space = sono_target_space(target);
    *out = (sono_finisher){.problem = problem, .target = target};
    for (size_t i = 0; i < problem->n_transmits * problem->n_receivers; i++)
        out->n_pairs += problem->trace_of[i] >= 0;
    if (frame_powers_bytes(problem))
        SONO_TRY(sono_own_memory_create((void **)&out->powers, space,
                                        problem->max_frames * frame_powers_bytes(problem), err));
    if (!weights_bytes(problem))
        return SONO_OK;
    SONO_TRY(sono_own_memory_create((void **)&out->weights, space, weights_bytes(problem), err));
    return sono_sum_weights(out->weights, problem, target, err);
}

void sono_finisher_destroy(sono_finisher *finisher)
{
    if (!finisher->target)
        return;
    sono_memory_destroy(finisher->powers, sono_target_space(finisher->target));
    sono_memory_destroy(finisher->weights, sono_target_space(finisher->target));
    *finisher = (sono_finisher){0};
}

sono_status sono_finisher_clear(const sono_finisher *finisher, float *images, sono_stream stream,
                                sono_error *err)
{
    const sono_das_problem *p = finisher->problem;
    if (p->per_transmit || p->group_transmits == p->n_transmits)
        return SONO_OK;
    if (finisher->powers)
        SONO_TRY(sono_target_clear(finisher->target, finisher->powers, frame_powers_bytes(p),
                                   stream, err));
    return sono_target_clear(finisher->target, images,
                             sono_grid_size(&p->grid) * sono_dtype_bytes(SONO_C64), stream, err);
}

static void finish_run(void *context, size_t item, size_t worker)
{
    const sono_finish_job job = *(const sono_finish_job *)context;
    size_t frame = item % job.n_frames, first = item / job.n_frames * FINISHED_RUN;
    (void)worker;
    for (size_t pixel = first; pixel < SONO_MIN(first + FINISHED_RUN, job.n_pixels); pixel++)
        sono_finish_pixel(&job, frame, pixel);
}

sono_status sono_finisher_run(const sono_finisher *finisher, float *images, size_t n_frames,
                              sono_stream stream, sono_error *err)
{
    const sono_das_problem *p = finisher->problem;
    (void)stream, (void)err; /* only a GPU has them */
    if (p->method == SONO_METHOD_DAS)
        return SONO_OK;
    sono_finish_job job = {.method = p->method,
                           .images = images,
                           .powers = finisher->powers,
                           .weights = finisher->weights,
                           .n_pairs = (double)finisher->n_pairs,
                           .n_frames = n_frames,
                           .n_images = sono_das_count_images(p),
                           .n_pixels = sono_grid_size(&p->grid)};
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(finisher->target))
        return sono_finish_cuda(&job, stream, err);
#endif
    sono_threads_for(finisher->target->threads,
                     n_frames * sono_ceil_div(job.n_pixels, FINISHED_RUN), finish_run, &job);
    return SONO_OK;
}
