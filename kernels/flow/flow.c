/* Hands each kernel along slow time to the target's unit. */
#include "kernels/flow/flow_unit.h"

#include <math.h>
#include <stdlib.h>

#include "base/own_memory.h"
#include "kernels/flow/spread_steps.h"
#include "kernels/pixels/pixels.h"

const sono_flow_unit *sono_flow_unit_of(const sono_target *target)
{
    switch (target->unit) {
#if SONO_HAVE_CUDA
    case SONO_UNIT_CUDA: return &sono_flow_cuda;
#endif
#if SONO_X86
    case SONO_UNIT_AVX512: return &sono_flow_avx512;
    case SONO_UNIT_AVX2: return &sono_flow_avx2;
#endif
    default: return &sono_flow_portable;
    }
}

static sono_flow_job job_of(float *out, const float *in, size_t n_frames, size_t n_pixels,
                            const sono_target *target, sono_stream stream)
{
    return (sono_flow_job){out, in, n_frames, n_pixels, target->threads, .stream = stream};
}

sono_status sono_power_doppler(float *out, const float *in, size_t n_frames, size_t n_pixels,
                               const sono_target *target, sono_stream stream, sono_error *err)
{
    sono_flow_job job = job_of(out, in, n_frames, n_pixels, target, stream);
    job.gives_power = true;
    return sono_flow_unit_of(target)->project(&job, err);
}

sono_status sono_color_doppler(float *out, float *levels, const float *in, const sono_velocity *v,
                               const sono_target *target, sono_stream stream, sono_error *err)
{
    const sono_flow_unit *unit = sono_flow_unit_of(target);
    sono_flow_job job = job_of(out, in, v->n_frames, v->n_pixels, target, stream);
    job.levels = levels;
    job.per_radian = (float)(v->nyquist / SONO_PI);
    job.least_coherence = levels ? (float)v->least_coherence : 0;
    SONO_TRY(unit->correlate(&job, err));
    if (!levels)
        return SONO_OK;
    job.least_share = (float)pow(10, -v->range_db / 20);
    SONO_TRY(
        sono_peaks(levels + v->n_pixels, levels, SONO_F32, 1, v->n_pixels, target, stream, err));
    return unit->mask(&job, err);
}

struct sono_clutter_filter {
    sono_clutter problem;
    const sono_target *target;
    void *basis, *scratch;
    void *subspace;   /* NULL if the basis is fixed */
    size_t n_removed; /* from the last ensemble */

    /* For an automatic count. */
    sono_component *components;
    double *spreads;
    void *share_sums;
    sono_share_sums *host_share_sums;
};

static bool needs_subspace(const sono_clutter *c) { return sono_clutter_is_svd(c) && c->n_removed; }

/* Taking out n vectors clears n Fourier bins in all. Some of that lies in the filter's skirts: a
 * quarter of it for a few vectors, and about 4.5 bins for many. An odd count puts a tone at 0 Hz.
 */
size_t sono_highpass_count(size_t n_frames, double cutoff_cycles)
{
    double n_bins = 2 * cutoff_cycles * (double)n_frames, n = fmin(n_bins / 0.75, n_bins + 4.5);
    return n < SONO_HIGHPASS_SKIRTS ? (size_t)fmax(round(n), 1) : 2 * (size_t)(n / 2) + 1;
}

size_t sono_clutter_block(const sono_clutter *c, const sono_target *target)
{
    return c->method == SONO_CLUTTER_SVD && c->n_removed && sono_target_is_gpu(target)
               ? sono_truncated_block(c->n_frames, c->n_removed)
               : 0;
}

sono_status sono_clutter_check(const sono_clutter *c, const sono_target *target, sono_error *err)
{
    return needs_subspace(c) ? sono_flow_unit_of(target)->subspace->check(err) : SONO_OK;
}

static size_t share_sums_bytes(const sono_clutter *c)
{
    return c->method == SONO_CLUTTER_AUTO_SVD
               ? c->n_removed * SONO_SPREAD_PARTS * sizeof(sono_share_sums)
               : 0;
}

size_t sono_clutter_bytes(const sono_clutter *c, const sono_target *target)
{
    const sono_flow_unit *unit = sono_flow_unit_of(target);
    return sono_basis_bytes(c) + share_sums_bytes(c) + unit->scratch_bytes(c, target) +
           (needs_subspace(c) ? unit->subspace->bytes(c, target) : 0);
}

static sono_status place_basis(sono_clutter_filter *filter, const double *exact, sono_error *err)
{
    const sono_clutter *c = &filter->problem;
    size_t bytes = sono_basis_bytes(c), pitch = sono_basis_padded(c->n_removed);
    float *basis = calloc(1, bytes);
    if (!basis)
        return sono_fail_memory(err);
    for (size_t f = 0; exact && f < c->n_frames; f++)
        for (size_t i = 0; i < 2 * c->n_removed; i++)
            basis[2 * f * pitch + i] = (float)exact[2 * (i / 2 * c->n_frames + f) + i % 2];
    if (!sono_target_is_gpu(filter->target)) {
        filter->basis = basis;
        return SONO_OK;
    }
    sono_status status = sono_gpu_duplicate(&filter->basis, basis, bytes, err);
    free(basis);
    return status;
}

sono_status sono_clutter_filter_create(sono_clutter_filter **out, const sono_clutter *c,
                                       const sono_target *target, sono_error *err)
{
    const sono_flow_unit *unit = sono_flow_unit_of(target);
    sono_clutter_filter *filter = *out = calloc(1, sizeof *filter);
    if (!filter)
        return sono_fail_memory(err);
    filter->problem = *c;
    filter->target = target;
    if (!c->n_removed)
        return SONO_OK;
    SONO_TRY(sono_own_memory_create(&filter->scratch, sono_target_space(target),
                                    unit->scratch_bytes(c, target), err));
    if (share_sums_bytes(c)) {
        filter->components = calloc(c->n_removed + 1, sizeof *filter->components);
        filter->spreads = calloc(c->n_removed, sizeof *filter->spreads);
        filter->host_share_sums = malloc(share_sums_bytes(c));
        if (!filter->components || !filter->spreads || !filter->host_share_sums)
            return sono_fail_memory(err);
        SONO_TRY(sono_own_memory_create(&filter->share_sums, sono_target_space(target),
                                        share_sums_bytes(c), err));
    }
    double *fixed = NULL;
    sono_status status = needs_subspace(c)
                             ? unit->subspace->create(&filter->subspace, c, target, err)
                             : sono_clutter_basis_ref(&fixed, c, NULL, NULL, err);
    if (status == SONO_OK)
        status = place_basis(filter, fixed, err);
    free(fixed);
    return status;
}

void sono_clutter_filter_destroy(sono_clutter_filter **filter)
{
    sono_clutter_filter *f = *filter;
    if (!f)
        return;
    sono_flow_unit_of(f->target)->subspace->destroy(f->subspace);
    sono_memory_destroy(f->basis, sono_target_space(f->target));
    sono_memory_destroy(f->scratch, sono_target_space(f->target));
    sono_memory_destroy(f->share_sums, sono_target_space(f->target));
    free(f->components);
    free(f->spreads);
    free(f->host_share_sums);
    free(f);
    *filter = NULL;
}

static sono_status count_tissue(sono_clutter_filter *f, const float *in,
                                const sono_step_queue *queue)
{
    const sono_clutter *c = &f->problem;
    size_t n = f->n_removed = sono_count_candidates(f->components, c->n_removed, c->n_frames);
    if (!n)
        return SONO_OK;
    sono_spread_job job = {
        f->share_sums, (const sono_phasor *)in, f->basis, c->n_frames, c->n_pixels, n};
    SONO_TRY(sono_flow_unit_of(f->target)->subspace->fill(f->subspace, f->basis, n, queue->stream,
                                                          queue->err));
    SONO_TRY(sono_run_step(queue, SONO_STEP_sum_shares, &job, n, SONO_SPREAD_PARTS));
    SONO_TRY(sono_copy_and_wait(queue, f->host_share_sums, f->share_sums,
                                n * SONO_SPREAD_PARTS * sizeof *job.sums));
    for (size_t j = 0; j < n; j++)
        f->spreads[n - 1 - j] =
            sono_spread_of(f->host_share_sums + j * SONO_SPREAD_PARTS, SONO_SPREAD_PARTS);
    f->n_removed = sono_count_tissue(f->components, f->spreads, n, c->n_removed, c->n_frames);
    return SONO_OK;
}

sono_status sono_clutter_filter_run(sono_clutter_filter *filter, float *out, const float *in,
                                    sono_stream stream, sono_error *err)
{
    const sono_clutter *c = &filter->problem;
    const sono_flow_unit *unit = sono_flow_unit_of(filter->target);
    filter->n_removed = c->n_removed;
    if (filter->subspace) {
        SONO_TRY(unit->subspace->run(filter->subspace, filter->components, in, stream, err));
        if (filter->components)
            SONO_TRY(count_tissue(filter, in, &(sono_step_queue){filter->target, stream, err}));
        SONO_TRY(
            unit->subspace->fill(filter->subspace, filter->basis, filter->n_removed, stream, err));
    }
    sono_flow_job job = job_of(out, in, c->n_frames, c->n_pixels, filter->target, stream);
    job.basis = filter->basis;
    job.n_removed = filter->n_removed;
    job.gives_power = c->gives_power;
    job.scratch = filter->scratch;
    return unit->project(&job, err);
}

size_t sono_clutter_filter_count(const sono_clutter_filter *filter) { return filter->n_removed; }
