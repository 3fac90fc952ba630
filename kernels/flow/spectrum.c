#include "kernels/flow/spectrum_steps.h"

#include <stdlib.h>

#include "base/own_memory.h"
#include "kernels/fft/fft.h"

struct sono_spectrum_plan {
    sono_spectrum_job job;
    const sono_target *target;
    sono_fft *fft;
    void *rows, *device_gate;
};

static size_t rows_bytes(const sono_spectrum *s)
{
    return 2 * s->n_gated * s->n_bins * sizeof(sono_phasor);
}

size_t sono_spectrum_bytes(const sono_spectrum *s, const sono_target *target)
{
    return rows_bytes(s) + s->n_gated * sizeof *s->gate +
           sono_fft_bytes(s->n_bins, s->n_gated, target);
}

sono_status sono_spectrum_create(sono_spectrum_plan **out, const sono_spectrum *s,
                                 const sono_target *target, sono_error *err)
{
    sono_spectrum_plan *plan = *out = calloc(1, sizeof *plan);
    if (!plan)
        return sono_fail_memory(err);
    plan->target = target;
    SONO_TRY(sono_own_memory_create(&plan->rows, sono_target_space(target), rows_bytes(s), err));
    double window_power = 0.375 * ((double)s->n_frames + 1);
    plan->job = (sono_spectrum_job){
        .problem = *s,
        .rows = plan->rows,
        .spectra = (sono_phasor *)plan->rows + s->n_gated * s->n_bins,
        .scale = (float)(1 / sqrt(window_power * (double)s->n_bins * (double)s->n_gated))};
    if (sono_target_is_gpu(target)) {
        SONO_TRY(
            sono_gpu_duplicate(&plan->device_gate, s->gate, s->n_gated * sizeof *s->gate, err));
        plan->job.problem.gate = plan->device_gate;
    }
    return sono_fft_create(&plan->fft, s->n_bins, s->n_gated, target, err);
}

void sono_spectrum_destroy(sono_spectrum_plan **plan)
{
    if (!*plan)
        return;
    sono_fft_destroy(&(*plan)->fft);
    sono_memory_destroy((*plan)->rows, sono_target_space((*plan)->target));
    sono_memory_destroy((*plan)->device_gate, SONO_DEVICE);
    free(*plan);
    *plan = NULL;
}

sono_status sono_spectrum_run(const sono_spectrum_plan *plan, float *out, const float *in,
                              sono_stream stream, sono_error *err)
{
    const sono_step_queue queue = {plan->target, stream, err};
    sono_spectrum_job job = plan->job;
    job.in = (const sono_phasor *)in;
    job.out = out;
    SONO_TRY(sono_run_step(&queue, SONO_STEP_gather_gate, &job, job.problem.n_gated,
                           job.problem.n_bins));
    SONO_TRY(
        sono_fft_run(plan->fft, &job.spectra->re, &job.rows->re, SONO_FFT_FORWARD, stream, err));
    return sono_run_step(&queue, SONO_STEP_sum_spectra, &job, 1, job.problem.n_bins);
}
