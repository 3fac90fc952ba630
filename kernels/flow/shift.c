#include "kernels/flow/shift_steps.h"

#include <stdlib.h>
#include <string.h>

#include "base/own_memory.h"
#include "kernels/fft/fft.h"
#include "kernels/pixels/pixels.h"

struct sono_shifter {
    sono_shift_job job;
    const sono_target *target;
    size_t n_at_once;
    sono_phasor *buffers[3];
    sono_fft *ffts[3]; /* NULL for an axis of one pixel */
    void *memory;
    sono_shift_state *host_states;
};

/* A GPU takes enough frames at once to fill it, and a CPU one, which then stays in its cache. */
static sono_shifter plan_of(const sono_shift *s, const sono_target *target)
{
    const size_t most_values = 1 << 21, most_groups = 8;
    sono_shifter p = {.job = {.problem = *s, .scale = 1}, .target = target, .n_at_once = 1};
    for (int axis = 0; axis < 3; axis++)
        p.job.lengths[axis] = s->counts[axis] > 1 ? (int)sono_fft_length(s->counts[axis]) : 1;
    p.job.n_rows = (size_t)s->counts[1] * s->counts[2];
    p.job.n_fft_rows = (size_t)p.job.lengths[1] * p.job.lengths[2];
    p.job.n_groups = SONO_MIN(sono_ceil_div(p.job.n_rows, 32), most_groups);
    if (sono_target_is_gpu(target)) {
        size_t n_turns = sono_ceil_div(s->max_frames * sono_shift_size(p.job.lengths), most_values);
        p.n_at_once = sono_ceil_div(s->max_frames, n_turns);
    }
    return p;
}

static size_t image_bytes(const sono_shift *s)
{
    return sono_shift_size(s->counts) * (s->is_complex ? 2 : 1) * sizeof(float);
}

static void *carve(char *memory, size_t *used, size_t bytes)
{
    *used += sono_round_up(bytes, 256);
    return memory ? memory + *used - sono_round_up(bytes, 256) : NULL;
}

/* Points the arrays into p->memory, if there is any yet, and returns the bytes that they take. */
static size_t place_arrays(sono_shifter *p)
{
    sono_shift_job *job = &p->job;
    const int *counts = job->problem.counts;
    size_t size = sono_shift_size(counts), n = p->n_at_once, used = 0;
    size_t spectrum_bytes = sono_shift_size(job->lengths) * sizeof(sono_phasor);
    for (size_t i = 0; i < SONO_COUNT(p->buffers); i++)
        p->buffers[i] = carve(p->memory, &used, n * spectrum_bytes);
    job->original = carve(p->memory, &used, image_bytes(&job->problem));
    job->baseband = carve(p->memory, &used, size * sizeof *job->baseband);
    job->spectrum = carve(p->memory, &used, spectrum_bytes);
    job->slopes = carve(p->memory, &used, 3 * size * sizeof *job->slopes);
    job->carrier =
        carve(p->memory, &used, ((size_t)counts[0] + counts[1] + counts[2]) * sizeof *job->carrier);
    job->states = carve(p->memory, &used, n * sizeof *job->states);
    job->column_sums =
        carve(p->memory, &used, n * SONO_FIT_SUMS * job->n_groups * counts[0] * sizeof(float));
    job->peaks = carve(p->memory, &used, n * job->lengths[0] * sizeof *job->peaks);
    return used;
}

static size_t count_fft_rows(const sono_shifter *p, int axis)
{
    return p->n_at_once * sono_shift_size(p->job.lengths) / p->job.lengths[axis];
}

size_t sono_shifter_bytes(const sono_shift *s, const sono_target *target)
{
    sono_shifter p = plan_of(s, target);
    size_t bytes = place_arrays(&p);
    for (int axis = 0; axis < 3; axis++)
        if (s->counts[axis] > 1)
            bytes += sono_fft_bytes(p.job.lengths[axis], count_fft_rows(&p, axis), target);
    return bytes;
}

sono_status sono_shifter_create(sono_shifter **out, const sono_shift *s, const sono_target *target,
                                sono_error *err)
{
    sono_shifter *p = *out = calloc(1, sizeof *p);
    if (!p)
        return sono_fail_memory(err);
    *p = plan_of(s, target);
    p->host_states = calloc(p->n_at_once, sizeof *p->host_states);
    if (!p->host_states)
        return sono_fail_memory(err);
    SONO_TRY(sono_own_memory_create(&p->memory, sono_target_space(target), place_arrays(p), err));
    place_arrays(p);
    for (int axis = 0; axis < 3; axis++)
        if (s->counts[axis] > 1)
            SONO_TRY(sono_fft_create(&p->ffts[axis], p->job.lengths[axis], count_fft_rows(p, axis),
                                     target, err));
    return SONO_OK;
}

void sono_shifter_destroy(sono_shifter **shifter)
{
    sono_shifter *p = *shifter;
    if (!p)
        return;
    for (int axis = 0; axis < 3; axis++)
        sono_fft_destroy(&p->ffts[axis]);
    sono_memory_destroy(p->memory, sono_target_space(p->target));
    free(p->host_states);
    free(p);
    *shifter = NULL;
}

void sono_shifter_set_least(sono_shifter *shifter, float least)
{
    shifter->job.problem.least = least;
}

/* Transforms the first buffer along every axis. */
static sono_status transform(sono_shifter *p, size_t n, sono_fft_direction direction,
                             const sono_step_queue *q)
{
    sono_shift_job *job = &p->job;
    job->to = p->buffers[0];
    job->from = p->buffers[1];
    for (job->axis = 0; job->axis < 3; job->axis++) {
        size_t length = job->lengths[job->axis];
        if (!p->ffts[job->axis])
            continue;
        SONO_TRY(sono_fft_run(p->ffts[job->axis], &p->buffers[1]->re, &p->buffers[0]->re, direction,
                              q->stream, q->err));
        SONO_TRY(sono_run_step(q, SONO_STEP_rotate_axes, job, n * length,
                               sono_shift_size(job->lengths) / length));
    }
    return SONO_OK;
}

static sono_status sum(const sono_shift_job *job, sono_step_name step, size_t n,
                       const sono_step_queue *q)
{
    SONO_TRY(sono_run_step(q, step, job, n * job->n_groups, job->problem.counts[0]));
    return sono_run_step(q, SONO_STEP_total_sums, job, n, SONO_FIT_SUMS);
}

static sono_status find_spectra(sono_shifter *p, size_t n, const sono_step_queue *q)
{
    p->job.to = p->buffers[0];
    SONO_TRY(sum(&p->job, SONO_STEP_sum_levels, n, q));
    SONO_TRY(sono_run_step(q, SONO_STEP_taper, &p->job, n * p->job.n_fft_rows, p->job.lengths[0]));
    return transform(p, n, SONO_FFT_FORWARD, q);
}

/* The peak of the image's finite values, by way of a baseband image with no carrier. */
static sono_status find_peak(float *peak, sono_shifter *p, const sono_step_queue *q)
{
    sono_shift_job *job = &p->job;
    const int *counts = job->problem.counts;
    job->scale = 1;
    job->to = job->baseband;
    SONO_TRY(sono_target_clear(q->target, job->states, sizeof *job->states, q->stream, q->err));
    SONO_TRY(sono_run_step(q, SONO_STEP_find_carrier, job, 1,
                           (size_t)counts[0] + counts[1] + counts[2]));
    SONO_TRY(sono_run_step(q, SONO_STEP_to_baseband, job, job->n_rows, counts[0]));
    SONO_TRY(sono_peaks(job->slopes, &job->baseband->re, SONO_C64, 1, sono_shift_size(counts),
                        q->target, q->stream, q->err));
    return sono_copy_and_wait(q, peak, job->slopes, sizeof *peak);
}

sono_status sono_shifter_set_reference(sono_shifter *shifter, bool *is_blank, const float *image,
                                       sono_stream stream, sono_error *err)
{
    const sono_step_queue q = {shifter->target, stream, err};
    sono_shift_job *job = &shifter->job;
    const int *counts = job->problem.counts;
    float peak;
    job->in = image;
    SONO_TRY(sono_queue_copy(&q, job->original, image, image_bytes(&job->problem)));
    SONO_TRY(find_peak(&peak, shifter, &q));
    *is_blank = !isnormal(peak) || !isnormal(1 / peak);
    job->scale = *is_blank ? 1 : 1 / peak;
    SONO_TRY(sum(job, SONO_STEP_sum_carrier, 1, &q));
    SONO_TRY(sono_run_step(&q, SONO_STEP_find_carrier, job, 1,
                           (size_t)counts[0] + counts[1] + counts[2]));
    SONO_TRY(sono_run_step(&q, SONO_STEP_to_baseband, job, job->n_rows, counts[0]));
    SONO_TRY(sono_run_step(&q, SONO_STEP_find_slopes, job, 3 * job->n_rows, counts[0]));
    SONO_TRY(find_spectra(shifter, 1, &q));
    return sono_copy_and_wait(&q, job->spectrum, shifter->buffers[0],
                              sono_shift_size(job->lengths) * sizeof *job->spectrum);
}

static sono_status guess_shifts(sono_shifter *p, size_t n, const sono_step_queue *q)
{
    sono_shift_job *job = &p->job;
    SONO_TRY(find_spectra(p, n, q));
    SONO_TRY(sono_run_step(q, SONO_STEP_cross_spectra, job, n, sono_shift_size(job->lengths)));
    SONO_TRY(transform(p, n, SONO_FFT_INVERSE, q));
    job->from = p->buffers[0];
    SONO_TRY(sono_run_step(q, SONO_STEP_column_peaks, job, n, job->lengths[0]));
    return sono_run_step(q, SONO_STEP_first_guess, job, n, 3);
}

/* From the first buffer, through the other two, to job->from. */
static sono_status interpolate(sono_shifter *p, size_t n, const sono_step_queue *q)
{
    sono_shift_job *job = &p->job;
    job->from = p->buffers[0];
    for (job->axis = 0; job->axis < 3; job->axis++) {
        if (job->problem.counts[job->axis] == 1)
            continue;
        job->to = p->buffers[job->from == p->buffers[1] ? 2 : 1];
        SONO_TRY(
            sono_run_step(q, SONO_STEP_interpolate, job, n * job->n_rows, job->problem.counts[0]));
        job->from = job->to;
    }
    return SONO_OK;
}

static sono_status move_back(sono_shifter *p, size_t n, const sono_step_queue *q)
{
    sono_shift_job *job = &p->job;
    SONO_TRY(guess_shifts(p, n, q));
    job->to = p->buffers[0];
    SONO_TRY(sono_run_step(q, SONO_STEP_to_baseband, job, n * job->n_rows, job->problem.counts[0]));
    for (int fit = 0; fit < SONO_SHIFT_FITS; fit++) {
        if (fit)
            SONO_TRY(sono_run_step(q, SONO_STEP_refine, job, 1, n));
        SONO_TRY(interpolate(p, n, q));
        SONO_TRY(sum(job, SONO_STEP_sum_fit, n, q));
    }
    SONO_TRY(sono_run_step(q, SONO_STEP_give_frame, job, n * job->n_rows, job->problem.counts[0]));
    return sono_copy_and_wait(q, p->host_states, job->states, n * sizeof *job->states);
}

sono_status sono_shifter_run(sono_shifter *shifter, float *out, float (*shifts)[3], const float *in,
                             size_t n_frames, sono_stream stream, sono_error *err)
{
    const sono_step_queue q = {shifter->target, stream, err};
    size_t n_floats = image_bytes(&shifter->job.problem) / sizeof(float);
    for (size_t first = 0; first < n_frames; first += shifter->n_at_once) {
        size_t n = SONO_MIN(n_frames - first, shifter->n_at_once);
        shifter->job.in = in + first * n_floats;
        shifter->job.out = out + first * n_floats;
        SONO_TRY(move_back(shifter, n, &q));
        for (size_t f = 0; f < n; f++)
            memcpy(shifts[first + f], shifter->host_states[f].shift, sizeof *shifts);
    }
    return SONO_OK;
}
