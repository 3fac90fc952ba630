/* make_traces: the terms of photoacoustic sums, in place. Reference: sono_pressure_ref.
 * Layout:  complex64 [trace][sample] with no imaginary parts, which hold the terms meanwhile.
 * Threads: a block of 256 for each trace; grid.x strides over traces.
 * Bound:   one read and one write of DRAM; the passes between them stay in the cache. */
#include "kernels/traces/cuda/block_sum.cuh"
#include "kernels/traces/pressure.h"

namespace
{

constexpr unsigned THREADS = 256;

__global__ void __launch_bounds__(THREADS)
    make_traces(float *samples, sono_pressure_problem p, size_t first_trace, size_t n_traces)
{
    const ptrdiff_t length = p.n_samples;
    for (size_t index = first_trace + blockIdx.x; index < first_trace + n_traces;
         index += gridDim.x) {
        float *trace = samples + 2 * index * length;
        const float first = trace[0];
        float sum = 0;
        for (ptrdiff_t n = threadIdx.x; n < length; n += THREADS)
            sum += trace[2 * n] - first;
        const float mean = (float)(first + sono_block_sum<THREADS>(sum) / length);
        for (ptrdiff_t n = threadIdx.x; n < length; n += THREADS)
            trace[2 * n + 1] = p.traces ? sono_pressure_term(trace, n, length - 1, mean,
                                                             p.traces[index % p.n_traces])
                                        : trace[2 * n] - mean;
        __syncthreads();
        for (ptrdiff_t n = threadIdx.x; n < length; n += THREADS)
            ((float2 *)trace)[n] = {trace[2 * n + 1], 0};
    }
}

} // namespace

sono_status sono_pressure_cuda(float *samples, const sono_pressure_problem *p, size_t first_trace,
                               size_t n_traces, sono_stream stream, sono_error *err)
{
    const unsigned n_blocks = SONO_MIN(n_traces, (size_t)1 << 20);
    make_traces<<<n_blocks, THREADS, 0, stream>>>(samples, *p, first_trace, n_traces);
    return sono_gpu_check(cudaGetLastError(), "make_traces", err);
}
