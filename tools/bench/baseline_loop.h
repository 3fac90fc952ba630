/* The baseline's loop, compiled once for each level of processor. It is kept as a textbook has it:
 * float32, tabled distances, and a sine and a cosine for every sum. The compiler vectorises it
 * along a column of pixels. */
#ifndef SONO_TOOLS_BENCH_BASELINE_LOOP_H
#define SONO_TOOLS_BENCH_BASELINE_LOOP_H

#include <string.h>

#include "kernels/das/das.h"

typedef struct {
    float *out;
    const float *iq;
    size_t n_frames;
    const sono_das_problem *problem;
    float *scratch; /* [worker][transmits, receivers, real sum, imaginary sum][z] */
} baseline_job;

/* Each sums one column of pixels, in every frame. */
sono_loop_body baseline_column_portable, baseline_column_avx2, baseline_column_avx512;

static inline size_t baseline_scratch_floats(const sono_das_problem *p)
{
    return (p->n_transmits + p->n_receivers + 2) * p->grid.z.count;
}

static inline void baseline_delays(float *delay_samples, const sono_das_problem *p,
                                   const sono_leg *legs, size_t n_legs, size_t column)
{
    size_t x = column % p->grid.x.count, y = column / p->grid.x.count;
    for (size_t i = 0; i < n_legs; i++)
        for (size_t z = 0; z < p->grid.z.count; z++)
            *delay_samples++ =
                (float)(p->sample_rate_hz *
                        sono_straight_term(&legs[i], sono_grid_point(&p->grid, x, y, z)).time_s);
}

static inline void baseline_add_trace(float *restrict re, float *restrict im,
                                      const float *restrict trace, const float *next,
                                      const float *restrict there, const float *restrict back,
                                      const sono_das_problem *p, float phase_rad)
{
    const float last = (float)(p->n_samples - 1), radians_per_sample = (float)p->radians_per_sample;
    const int n = (int)p->grid.z.count;
    /* On a coarse grid the loop would otherwise time the memory, and flatter the kernels. */
    const int end = (int)fminf(there[n - 1] + back[n - 1], last);
    for (int sample = (int)fmaxf(there[0] + back[0], 0); sample < end; sample += 8)
        __builtin_prefetch(next + 2 * (ptrdiff_t)sample);
#pragma omp simd
    for (int z = 0; z < n; z++) {
        float delay = there[z] + back[z];
        float weight = (float)((delay >= 0) & (delay < last));
        int whole = (int)fmaxf(fminf(delay, last - 1), 0);
        float part = delay - (float)whole;
        int first = 2 * whole;
        float i = trace[first] + part * (trace[first + 2] - trace[first]);
        float q = trace[first + 1] + part * (trace[first + 3] - trace[first + 1]);
        float angle = radians_per_sample * delay + phase_rad;
        /* The compiler would join a sine and a cosine into one call, which it cannot vectorise. */
        float cosine = weight * cosf(angle), sine = weight * cosf(angle - (float)(SONO_PI / 2));
        re[z] += i * cosine - q * sine;
        im[z] += i * sine + q * cosine;
    }
}

static inline void baseline_column(const baseline_job *job, size_t column, size_t worker)
{
    const sono_das_problem *p = job->problem;
    size_t nz = p->grid.z.count, n_columns = p->grid.x.count * p->grid.y.count;
    float *there = job->scratch + worker * baseline_scratch_floats(p);
    float *back = there + p->n_transmits * nz, *re = back + p->n_receivers * nz, *im = re + nz;
    baseline_delays(there, p, p->transmit_legs, p->n_transmits, column);
    baseline_delays(back, p, p->receive_legs, p->n_receivers, column);
    for (size_t frame = 0; frame < job->n_frames; frame++) {
        const float *iq = job->iq + 2 * frame * p->n_traces * p->n_samples;
        memset(re, 0, 2 * nz * sizeof *re);
        for (size_t t = 0; t < p->n_transmits; t++)
            for (size_t r = 0; r < p->n_receivers; r++) {
                int32_t trace = p->trace_of[t * p->n_receivers + r];
                if (trace < 0)
                    continue;
                size_t next = ((size_t)trace + 1) % p->n_traces;
                baseline_add_trace(re, im, iq + 2 * p->n_samples * (size_t)trace,
                                   iq + 2 * p->n_samples * next, there + t * nz, back + r * nz, p,
                                   (float)p->phase_rad[t]);
            }
        for (size_t z = 0; z < nz; z++) {
            float *pixel = job->out + 2 * ((frame * nz + z) * n_columns + column);
            pixel[0] = re[z];
            pixel[1] = im[z];
        }
    }
}

#endif
