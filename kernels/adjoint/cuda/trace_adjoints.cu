/* The adjoints of demodulation and of the terms of photoacoustics.
 * References: sono_remodulation_ref and sono_pressure_adjoint_ref.
 * Threads: remodulate_runs has a block for each stretch of a trace, which it mixes up into shared
 *          memory. A thread takes a run of RF samples that are a decimation apart, and slides their
 *          IQ through its registers. remodulate, for longer filters, and transpose_pressure have a
 *          block for each trace, and a thread for every 256th sample.
 * Bound:   multiply-adds for remodulate_runs, the L1 cache for remodulate, and DRAM for
 *          transpose_pressure. */
#include "kernels/adjoint/trace_adjoints.h"
#include "kernels/traces/cuda/block_sum.cuh"

namespace
{

constexpr int THREADS = 256;
constexpr size_t MOST_BLOCKS = 1 << 20;

__global__ void __launch_bounds__(THREADS) remodulate(const __grid_constant__ sono_remodulation job)
{
    sono_remodulation r = job;
    r.taps = (const float *)__builtin_assume_aligned(r.taps, sizeof(float2));
    for (size_t row = blockIdx.x; row < r.n_rows; row += gridDim.x) {
        float *z = (float *)__builtin_assume_aligned(r.iq + 2 * row * r.n_iq, sizeof(float2));
        for (size_t m = threadIdx.x; m < r.n_iq; m += THREADS)
            sono_remodulate_mix(z + 2 * m, r.trace_phasors + 2 * (row % r.n_traces),
                                r.sample_phasors + 2 * m);
        __syncthreads();
        for (int n = threadIdx.x; n < int(r.n_samples); n += THREADS)
            r.rf[row * r.n_samples + n] = sono_remodulated_sample(&r, z, n);
    }
}

/* An odd run keeps neighbouring threads in different banks. */
constexpr int RUN = 7, RUN_THREADS = 128, MOST_TAPS = 512, MOST_DECIMATION = 32;

__host__ __device__ inline int count_runs(const sono_remodulation &r)
{
    return RUN_THREADS / int(r.decimation);
}

__global__ void __launch_bounds__(RUN_THREADS)
    remodulate_runs(const __grid_constant__ sono_remodulation r)
{
    __shared__ float2 mixed[RUN * RUN_THREADS + MOST_TAPS + 4], taps[MOST_TAPS];
    __shared__ float samples[RUN * RUN_THREADS];
    const int step = int(r.decimation), n_taps = int(r.n_taps), last = int(r.n_samples) - 1;
    const int n_runs = count_runs(r), margin = n_taps / 2 / step + 2;
    const int first = blockIdx.y * n_runs * RUN, first_mixed = first - margin;
    const size_t row = blockIdx.x;
    const float *trace_phasor = r.trace_phasors + 2 * (blockIdx.x % unsigned(r.n_traces));
    for (int k = threadIdx.x; k < n_taps; k += RUN_THREADS)
        taps[k] = ((const float2 *)r.taps)[k];
    for (int i = threadIdx.x; i < n_runs * RUN + 2 * margin; i += RUN_THREADS) {
        const int m = first_mixed + i;
        float2 z = {0, 0};
        if (m >= 0 && m < int(r.n_iq)) {
            z = ((const float2 *)r.iq)[row * r.n_iq + m];
            const float2 phasor = ((const float2 *)r.sample_phasors)[m];
            float parts[2] = {z.x, z.y};
            const float turn[2] = {phasor.x, phasor.y};
            sono_remodulate_mix(parts, trace_phasor, turn);
            z = {parts[0], parts[1]};
        }
        mixed[i] = z;
    }
    __syncthreads();
    const int run = threadIdx.x % n_runs, phase = threadIdx.x / n_runs, centre = phase + n_taps / 2;
    if (phase < step && (first + run * RUN) * step <= last) {
        const float2 *from = mixed + margin + run * RUN + centre / step;
        float2 z[RUN];
        float sums[RUN] = {};
#pragma unroll
        for (int i = 0; i < RUN; i++)
            z[i] = from[i];
#pragma unroll RUN
        for (int k = centre % step; k < n_taps; k += step) {
            const float2 tap = taps[k];
#pragma unroll
            for (int i = 0; i < RUN; i++)
                sums[i] = fmaf(tap.x, z[i].x, fmaf(tap.y, z[i].y, sums[i]));
#pragma unroll
            for (int i = RUN - 1; i > 0; i--)
                z[i] = z[i - 1];
            z[0] = *--from;
        }
#pragma unroll
        for (int i = 0; i < RUN; i++)
            samples[(run * RUN + i) * step + phase] = sums[i];
    }
    __syncthreads();
    for (int i = threadIdx.x, n = first * step + i; i < n_runs * RUN * step && n <= last;
         i += RUN_THREADS, n += RUN_THREADS)
        r.rf[row * r.n_samples + n] =
            n == 0 || n == last
                ? sono_remodulated_sample(&r, (const float *)(mixed - first_mixed), n)
                : samples[i];
}

__global__ void __launch_bounds__(THREADS)
    transpose_pressure(float *out, const float *in, sono_pressure_problem p, size_t n_rows)
{
    for (size_t row = blockIdx.x; row < n_rows; row += gridDim.x) {
        const float *terms = in + 2 * row * p.n_samples;
        double sum = 0;
        for (size_t n = threadIdx.x; n < p.n_samples; n += THREADS)
            sum += terms[2 * n];
        const float mean = float(sono_block_sum<THREADS>(sum) / double(p.n_samples));
        for (size_t n = threadIdx.x; n < p.n_samples; n += THREADS)
            out[row * p.n_samples + n] = sono_pressure_adjoint_at(
                terms, n, p.n_samples - 1, mean, p.traces ? &p.traces[row % p.n_traces] : nullptr);
    }
}

} // namespace

sono_status sono_remodulate_cuda(const sono_remodulation *job, const sono_target *,
                                 sono_stream stream, sono_error *err)
{
    if (job->n_taps <= MOST_TAPS && job->decimation <= MOST_DECIMATION &&
        job->n_rows <= INT32_MAX) {
        const dim3 blocks(unsigned(job->n_rows),
                          unsigned(sono_ceil_div(job->n_iq, count_runs(*job) * RUN)));
        remodulate_runs<<<blocks, RUN_THREADS, 0, stream>>>(*job);
    } else {
        remodulate<<<unsigned(SONO_MIN(job->n_rows, MOST_BLOCKS)), THREADS, 0, stream>>>(*job);
    }
    return sono_gpu_check(cudaGetLastError(), "remodulate", err);
}

sono_status sono_pressure_adjoint_cuda(float *out, const float *terms,
                                       const sono_pressure_problem *p, size_t n_frames,
                                       sono_stream stream, sono_error *err)
{
    const size_t n_rows = n_frames * p->n_traces;
    transpose_pressure<<<unsigned(SONO_MIN(n_rows, MOST_BLOCKS)), THREADS, 0, stream>>>(out, terms,
                                                                                        *p, n_rows);
    return sono_gpu_check(cudaGetLastError(), "transpose_pressure", err);
}
