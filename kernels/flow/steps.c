#include "kernels/flow/steps.h"

/* A thread takes about this many outputs at a time. */
enum { ITEM_OUTPUTS = 1024 };

typedef struct {
    sono_cpu_step *step;
    const void *job;
    size_t length, line_runs, n_runs, item_runs;
} loop;

static void run_item(void *context, size_t item, size_t worker)
{
    const loop *l = context;
    (void)worker;
    for (size_t run = item * l->item_runs; run < SONO_MIN((item + 1) * l->item_runs, l->n_runs);
         run++) {
        size_t first = run % l->line_runs * SONO_RUN;
        l->step(l->job, run / l->line_runs, first, SONO_MIN(l->length - first, (size_t)SONO_RUN));
    }
}

sono_status sono_run_step(const sono_step_queue *queue, sono_step_name name, const void *job,
                          size_t n_lines, size_t length)
{
    sono_cpu_step *const *steps = sono_steps_portable;
    switch (queue->target->unit) {
#if SONO_HAVE_CUDA
    case SONO_UNIT_CUDA: return sono_run_step_cuda(queue, name, job, n_lines, length);
#endif
#if SONO_X86
    case SONO_UNIT_AVX512: steps = sono_steps_avx512; break;
    case SONO_UNIT_AVX2: steps = sono_steps_avx2; break;
#endif
    default: break;
    }
    size_t line_runs = sono_ceil_div(length, SONO_RUN);
    loop l = {steps[name],
              job,
              length,
              line_runs,
              n_lines * line_runs,
              ITEM_OUTPUTS / SONO_MIN(length, (size_t)SONO_RUN)};
    sono_threads_for(queue->target->threads, sono_ceil_div(l.n_runs, l.item_runs), run_item, &l);
    return SONO_OK;
}

sono_status sono_queue_copy(const sono_step_queue *queue, void *to, const void *from, size_t bytes)
{
    if (sono_target_is_gpu(queue->target))
        return sono_gpu_copy(to, from, bytes, queue->stream, queue->err);
    sono_threads_copy(queue->target->threads, to, from, bytes);
    return SONO_OK;
}

sono_status sono_copy_and_wait(const sono_step_queue *queue, void *to, const void *from,
                               size_t bytes)
{
    SONO_TRY(sono_queue_copy(queue, to, from, bytes));
    return sono_target_is_gpu(queue->target) ? sono_stream_finish(queue->stream, queue->err)
                                             : SONO_OK;
}
