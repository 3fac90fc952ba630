/* The GPU's value-by-value kernels. References: kernels/pixels/ref/pixels.c.
 * Layout:  as pixels.h has it. Loads are of single floats, which need no alignment.
 * Threads: 256 a block, each taking 4 values 256 apart, so a warp reads and writes runs; grid.x
 *          strides over a frame and grid.y over frames.
 * Bound:   DRAM; for one image, the launch. */
#include "kernels/pixels/pixel_job.h"

namespace
{

constexpr unsigned THREADS = 256, PER_THREAD = 4, BLOCK_VALUES = THREADS * PER_THREAD;
constexpr size_t MAX_BLOCKS = 65535;

__device__ float magnitude_at(const sono_pixel_job &job, size_t i)
{
    const float *in = (const float *)job.in;
    return job.dtype == SONO_C64 ? sono_pixel_hypot(in[2 * i], in[2 * i + 1]) : fabsf(in[i]);
}

/* Float i of the complex64 result. */
__device__ float complex_part(const sono_pixel_job &job, size_t i)
{
    bool is_complex = sono_dtype_is_complex(job.dtype);
    if (!is_complex && i % 2)
        return 0;
    size_t at = is_complex ? i : i / 2;
    switch (sono_dtype_real(job.dtype)) {
    case SONO_I16: return ((const int16_t *)job.in)[at];
    case SONO_I32: return (float)((const int32_t *)job.in)[at];
    case SONO_F32: return ((const float *)job.in)[at];
    default: return (float)((const double *)job.in)[at];
    }
}

template <sono_pixel_operation OPERATION>
__device__ float result_at(const sono_pixel_job &job, size_t frame, size_t i)
{
    const float *in = (const float *)job.in;
    if constexpr (OPERATION == SONO_PIXELS_TO_COMPLEX) {
        return complex_part(job, i);
    } else if constexpr (OPERATION == SONO_PIXELS_MIX) {
        const size_t at = 2 * frame * job.n + i;
        const float cosine = job.phasors[i - i % 2], sine = job.phasors[i | 1];
        return complex_part(job, at) * cosine + complex_part(job, at ^ 1) * (i % 2 ? sine : -sine);
    } else if constexpr (OPERATION == SONO_PIXELS_REAL_PART) {
        return in[2 * i];
    } else if constexpr (OPERATION == SONO_PIXELS_PICK) {
        return sono_pixel_picked(&job, frame, i);
    } else if constexpr (OPERATION == SONO_PIXELS_REPEAT) {
        return *in;
    } else if constexpr (OPERATION == SONO_PIXELS_DECIBELS) {
        return job.db_share * sono_pixel_decibels(magnitude_at(job, frame * job.n + i),
                                                  job.levels[frame], job.range_db);
    } else {
        float sum = 0;
#pragma unroll 8
        for (size_t t = 0; t < job.n_transmits; t++) {
            size_t at = (frame * job.n_transmits + t) * job.n + i;
            sum += OPERATION == SONO_PIXELS_SUM ? in[at] : magnitude_at(job, at);
        }
        return sum;
    }
}

/* A frame of the result has n floats. */
template <sono_pixel_operation OPERATION>
__global__ void __launch_bounds__(THREADS) map_values(sono_pixel_job job, size_t n)
{
    for (size_t frame = blockIdx.y; frame < job.n_frames; frame += gridDim.y)
        for (size_t first = (size_t)blockIdx.x * BLOCK_VALUES + threadIdx.x; first < n;
             first += (size_t)gridDim.x * BLOCK_VALUES) {
            /* All loads come before any store, so that they are in flight together. */
            float results[PER_THREAD];
#pragma unroll
            for (unsigned k = 0; k < PER_THREAD; k++)
                results[k] = result_at<OPERATION>(job, frame, min(first + k * THREADS, n - 1));
#pragma unroll
            for (unsigned k = 0; k < PER_THREAD; k++)
                if (first + k * THREADS < n)
                    job.out[frame * n + first + k * THREADS] = results[k];
        }
}

/* Raises job.out, which starts at 0, by one atomic a block and frame. */
__global__ void __launch_bounds__(THREADS) raise_peaks(sono_pixel_job job, size_t n)
{
    __shared__ int32_t warp_most[THREADS / 32];
    for (size_t frame = blockIdx.y; frame < job.n_frames; frame += gridDim.y) {
        int32_t most = 0;
        for (size_t first = (size_t)blockIdx.x * BLOCK_VALUES + threadIdx.x; first < n;
             first += (size_t)gridDim.x * BLOCK_VALUES)
#pragma unroll
            for (unsigned k = 0; k < PER_THREAD; k++) {
                float value = magnitude_at(job, frame * n + min(first + k * THREADS, n - 1));
                most = max(most, sono_float_bits(value) & INT32_MAX);
            }
        for (int step = 16; step; step /= 2)
            most = max(most, __shfl_xor_sync(~0u, most, step));
        if (threadIdx.x % 32 == 0)
            warp_most[threadIdx.x / 32] = most;
        __syncthreads();
        if (threadIdx.x == 0) {
            for (int32_t other : warp_most)
                most = max(most, other);
            atomicMax((int32_t *)&job.out[frame], most);
        }
        __syncthreads();
    }
}

using kernel = void (*)(sono_pixel_job, size_t);

kernel kernel_for(sono_pixel_operation operation)
{
    switch (operation) {
    case SONO_PIXELS_TO_COMPLEX: return map_values<SONO_PIXELS_TO_COMPLEX>;
    case SONO_PIXELS_MIX: return map_values<SONO_PIXELS_MIX>;
    case SONO_PIXELS_REAL_PART: return map_values<SONO_PIXELS_REAL_PART>;
    case SONO_PIXELS_PICK: return map_values<SONO_PIXELS_PICK>;
    case SONO_PIXELS_SUM: return map_values<SONO_PIXELS_SUM>;
    case SONO_PIXELS_SUM_MAGNITUDES: return map_values<SONO_PIXELS_SUM_MAGNITUDES>;
    case SONO_PIXELS_REPEAT: return map_values<SONO_PIXELS_REPEAT>;
    case SONO_PIXELS_DECIBELS: return map_values<SONO_PIXELS_DECIBELS>;
    default: return raise_peaks;
    }
}

} // namespace

sono_status sono_pixels_cuda(const sono_pixel_job *job, sono_stream stream, sono_error *err)
{
    if (job->operation == SONO_PIXELS_PEAKS)
        SONO_TRY(sono_gpu_clear(job->out, job->n_frames * sizeof *job->out, stream, err));
    if (job->n == 0)
        return SONO_OK;
    bool gives_pairs =
        job->operation == SONO_PIXELS_TO_COMPLEX || job->operation == SONO_PIXELS_MIX;
    size_t n = gives_pairs ? 2 * job->n : job->n;
    dim3 grid(SONO_MIN(sono_ceil_div(n, BLOCK_VALUES), MAX_BLOCKS),
              SONO_MIN(job->n_frames, MAX_BLOCKS));
    kernel_for(job->operation)<<<grid, THREADS, 0, stream>>>(*job, n);
    return sono_gpu_check(cudaGetLastError(), "value-by-value kernel", err);
}
