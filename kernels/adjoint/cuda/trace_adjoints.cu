/* remodulate and transpose_pressure. References: sono_remodulation_ref, sono_pressure_adjoint_ref.
 * Threads: a block for each trace. It mixes the trace up or finds its mean, and then a thread takes
 *          every 256th sample.
 * Bound:   the L1 cache for remodulate, which reads a tap and an IQ sample for each product; DRAM
 *          for transpose_pressure. */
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
    remodulate<<<unsigned(SONO_MIN(job->n_rows, MOST_BLOCKS)), THREADS, 0, stream>>>(*job);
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
