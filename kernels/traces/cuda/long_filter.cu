/* The steps about cuFFT's two transforms in a long filter. Reference: sono_traces_ref.
 * Layout:  rows are complex64 [row][length], as kernels/traces/long_filter.h has them.
 * Threads: a block of 256 for each row.
 * Bound:   memory traffic; the rows of one call are sized to stay in the L2 cache. */
#include "kernels/traces/cuda/block_sum.cuh"
#include "kernels/traces/long_filter.h"

namespace
{

constexpr unsigned THREADS = 256;

/* Samples of type T have b taken off in the type WIDE. */
template <class T, class WIDE>
__global__ void __launch_bounds__(THREADS)
    load_rows(float2 *rows, sono_c64 *ends, const __grid_constant__ sono_long_job job,
              size_t first_row, size_t n_rows)
{
    const sono_trace_problem &p = job.traces.problem;
    const unsigned n_samples = p.n_samples, parts = sono_trace_parts(&p);
    const T *in[2];
    WIDE before[2] = {0, 0};
#pragma unroll
    for (int part = 0; part < 2; part++) {
        const size_t start = sono_long_part_start(&job.traces, first_row + blockIdx.x, part);
        const bool is_there = blockIdx.x < n_rows && start != SIZE_MAX;
        in[part] = is_there ? (const T *)job.traces.in + start : nullptr;
        if (is_there && !p.rests_at_offset) {
            before[part] = in[part][0];
        } else if (is_there && parts == 1) {
            WIDE sum = 0;
            for (unsigned n = threadIdx.x; n < n_samples; n += THREADS)
                sum += (WIDE)in[part][n] - (WIDE)in[part][0];
            before[part] = (WIDE)(in[part][0] + sono_block_sum<THREADS>(sum) / n_samples);
        }
    }
    auto value = [&](int part, unsigned n) {
        return in[part] && n < n_samples ? (float)((WIDE)in[part][n * parts] - before[part]) : 0.f;
    };
#pragma unroll 4
    for (unsigned n = threadIdx.x; n < job.length; n += THREADS)
        rows[blockIdx.x * job.length + n] = {value(0, n), value(1, n)};
    if (threadIdx.x == 0) {
        ends[2 * blockIdx.x] = {(float)before[0], (float)before[1]};
        ends[2 * blockIdx.x + 1] = {value(0, n_samples - 1), value(1, n_samples - 1)};
    }
}

__global__ void __launch_bounds__(THREADS)
    multiply_rows(float2 *__restrict__ bins, const float2 *__restrict__ response, unsigned length)
{
    bins += (size_t)blockIdx.x * length;
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < length; i += THREADS) {
        const float2 a = bins[i], b = response[i];
        const sono_c64 product = sono_c64_product({a.x, a.y}, {b.x, b.y});
        bins[i] = {product.re, product.im};
    }
}

__global__ void __launch_bounds__(THREADS)
    store_rows(const float2 *__restrict__ rows, const sono_c64 *__restrict__ ends,
               const __grid_constant__ sono_long_job job, size_t first_row)
{
    const unsigned parts = sono_trace_parts(&job.traces.problem);
    const size_t real = sono_long_part_start(&job.traces, first_row + blockIdx.x, 0),
                 imaginary = sono_long_part_start(&job.traces, first_row + blockIdx.x, 1);
    const sono_c64 before = ends[2 * blockIdx.x], step = ends[2 * blockIdx.x + 1];
#pragma unroll 4
    for (unsigned n = threadIdx.x; n < job.traces.problem.n_samples; n += THREADS) {
        const float2 z = rows[blockIdx.x * job.length + n];
        const sono_c64 value = sono_long_finish(&job, {z.x, z.y}, before, step, n);
        if (real != SIZE_MAX)
            job.traces.out[real + n * parts] = value.re;
        if (imaginary != SIZE_MAX)
            job.traces.out[imaginary + n * parts] = value.im;
    }
}

auto loader_for(sono_dtype dtype)
{
    switch (sono_dtype_real(dtype)) {
    case SONO_I16: return load_rows<int16_t, float>;
    case SONO_I32: return load_rows<int32_t, double>;
    case SONO_F32: return load_rows<float, float>;
    default: return load_rows<double, double>;
    }
}

} // namespace

sono_status sono_long_rows_cuda(const sono_long_job *job, const sono_fft *fft, sono_c64 *scratch,
                                size_t most_rows, size_t first_row, size_t n_rows,
                                sono_stream stream, sono_error *err)
{
    float2 *rows = (float2 *)scratch, *bins = rows + most_rows * job->length;
    sono_c64 *ends = scratch + 2 * most_rows * job->length;
    loader_for(job->traces.problem.dtype)<<<most_rows, THREADS, 0, stream>>>(rows, ends, *job,
                                                                             first_row, n_rows);
    SONO_TRY(sono_gpu_check(cudaGetLastError(), "load_rows", err));
    SONO_TRY(sono_fft_run(fft, (float *)bins, (float *)rows, SONO_FFT_FORWARD, stream, err));
    multiply_rows<<<n_rows, THREADS, 0, stream>>>(bins, (const float2 *)job->response, job->length);
    SONO_TRY(sono_gpu_check(cudaGetLastError(), "multiply_rows", err));
    SONO_TRY(sono_fft_run(fft, (float *)rows, (float *)bins, SONO_FFT_INVERSE, stream, err));
    store_rows<<<n_rows, THREADS, 0, stream>>>(rows, ends, *job, first_row);
    return sono_gpu_check(cudaGetLastError(), "store_rows", err);
}
