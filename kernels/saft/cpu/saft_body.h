/* A CPU unit's kernel. The including file defines UNIT and LANES. */
#include "kernels/saft/saft_lanes.h"

enum { RUN_COLUMNS = 16 };

typedef struct {
    const sono_saft_job *job;
    const sono_das_call *call;
    size_t n_columns, n_runs, n_vectors;
} loop;

static void sum_run(void *context, size_t item, size_t worker)
{
    const loop *l = context;
    const sono_saft_job *job = l->job;
    const size_t run = item % l->n_runs, first = item / l->n_runs % l->n_vectors * LANES;
    const size_t frame = item / l->n_runs / l->n_vectors, n_depths = job->grid.z.count;
    const float *in = (const float *)l->call->in + 2 * frame * job->frame_size;
    (void)worker;
    for (size_t c = run * RUN_COLUMNS; c < SONO_MIN((run + 1) * RUN_COLUMNS, l->n_columns); c++) {
        const vc sum = job->is_cubic ? sum_positions(job, in, c, first, true)
                                     : sum_positions(job, in, c, first, false);
        for (size_t z = first; z < SONO_MIN(first + LANES, n_depths); z++) {
            float *out = l->call->out + 2 * ((frame * n_depths + z) * l->n_columns + c);
            out[0] = sum.re[z - first];
            out[1] = sum.im[z - first];
        }
    }
}

sono_status UNIT(const sono_saft_job *job, const sono_das_call *call, sono_threads *threads,
                 sono_error *err)
{
    const size_t n_columns = job->grid.x.count * job->grid.y.count;
    loop l = {job, call, n_columns, sono_ceil_div(n_columns, RUN_COLUMNS),
              sono_ceil_div(job->grid.z.count, LANES)};
    (void)err;
    sono_threads_for(threads, call->n_frames * l.n_vectors * l.n_runs, sum_run, &l);
    return SONO_OK;
}
