#include <stdlib.h>

#include "kernels/adjoint/adjoint_unit.h"

static float *put_phasor(float *to, double angle_rad)
{
    to[0] = (float)cos(angle_rad);
    to[1] = (float)sin(angle_rad);
    return to + 2;
}

static void fill_tables(float *to, const sono_demodulation *d)
{
    const sono_iq_filter *f = &d->filter;
    for (size_t part = 0; part < 2; part++) {
        double up_to = 0, from_on = 0;
        for (size_t k = 0, back = f->n_taps - 1; k < f->n_taps; k++, back--) {
            to[2 * k + part] = (float)f->taps[k][part];
            to[2 * (f->n_taps + k) + part] = (float)(up_to += f->taps[k][part]);
            to[2 * (2 * f->n_taps + back) + part] = (float)(from_on += f->taps[back][part]);
        }
    }
    to += 6 * f->n_taps;
    for (size_t m = 0; m < sono_demodulation_n_iq(d); m++)
        to = put_phasor(to, f->radians_per_sample * (double)(m * f->decimation));
    for (size_t trace = 0; trace < d->n_traces; trace++)
        to = put_phasor(to, d->phase_rad[trace]);
}

sono_status sono_remodulation_create(sono_remodulation *out, const sono_demodulation *d,
                                     const sono_target *target, sono_error *err)
{
    *out = (sono_remodulation){.n_traces = d->n_traces,
                               .n_samples = d->n_samples,
                               .n_iq = sono_demodulation_n_iq(d),
                               .decimation = d->filter.decimation,
                               .n_taps = d->filter.n_taps};
    const size_t bytes = 2 * sizeof(float) * (3 * out->n_taps + out->n_iq + out->n_traces);
    void *tables = NULL;
    SONO_TRY(sono_memory_create(&tables, SONO_HOST, bytes, err));
    fill_tables(tables, d);
    sono_status status = SONO_OK;
    if (sono_target_is_gpu(target)) {
        void *on_host = tables;
        tables = NULL;
        status = sono_gpu_duplicate(&tables, on_host, bytes, err);
        sono_memory_destroy(on_host, SONO_HOST);
    }
    out->taps = tables;
    SONO_TRY(status);
    out->sample_phasors = out->taps + 6 * out->n_taps;
    out->trace_phasors = out->sample_phasors + 2 * out->n_iq;
    return SONO_OK;
}

void sono_remodulation_destroy(sono_remodulation *r, const sono_target *target)
{
    sono_memory_destroy((void *)r->taps, sono_target_space(target));
    *r = (sono_remodulation){0};
}

sono_status sono_remodulation_run(const sono_remodulation *r, float *rf, float *iq, size_t n_frames,
                                  const sono_target *target, sono_stream stream, sono_error *err)
{
    sono_remodulation job = *r;
    job.rf = rf;
    job.iq = iq;
    job.n_rows = n_frames * r->n_traces;
    return n_frames ? sono_adjoint_unit_of(target)->remodulate(&job, target, stream, err) : SONO_OK;
}

typedef struct {
    float *out;
    const float *terms;
    const sono_pressure_problem *problem;
} pressure_job;

static void transpose_pressure(void *context, size_t row, size_t worker)
{
    const pressure_job *job = context;
    const sono_pressure_problem *p = job->problem;
    const float *terms = job->terms + 2 * row * p->n_samples;
    const sono_pressure_trace *of = p->traces ? &p->traces[row % p->n_traces] : NULL;
    double sum = 0;
    (void)worker;
    for (size_t n = 0; n < p->n_samples; n++)
        sum += terms[2 * n];
    const float mean = (float)(sum / (double)p->n_samples);
    for (size_t n = 0; n < p->n_samples; n++)
        job->out[row * p->n_samples + n] =
            sono_pressure_adjoint_at(terms, (ptrdiff_t)n, (ptrdiff_t)p->n_samples - 1, mean, of);
}

sono_status sono_pressure_adjoint(float *out, const float *terms, const sono_pressure_problem *p,
                                  size_t n_frames, const sono_target *target, sono_stream stream,
                                  sono_error *err)
{
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(target))
        return sono_pressure_adjoint_cuda(out, terms, p, n_frames, stream, err);
#endif
    (void)stream, (void)err;
    sono_threads_for(target->threads, n_frames * p->n_traces, transpose_pressure,
                     &(pressure_job){out, terms, p});
    return SONO_OK;
}
