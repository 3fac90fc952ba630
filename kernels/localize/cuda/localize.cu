/* localize.h on the GPU, in seven launches. The arithmetic is that of localize_job.h.
 * Threads: 256 a block. A block takes a row in row_medians, and an image in drop_side_lobes and
 *          write_rows. survey_peaks and find_peaks have a thread for each pixel.
 * Order:   find_peaks lists an image's peaks in any order. Nothing after it depends on that order,
 *          so every run gives the same table.
 * Bound:   DRAM: one read of the images here, and one for their strongest pixels. */
#include "kernels/localize/localize_job.h"
#include "kernels/traces/cuda/block_sum.cuh"

namespace
{

constexpr unsigned THREADS = 256, BINS_PER_THREAD = SONO_LEVEL_BINS / THREADS;
constexpr size_t MAX_BLOCKS = 65535;

__global__ void row_medians(const __grid_constant__ sono_localize_job job)
{
    __shared__ uint32_t histogram[SONO_LEVEL_BINS], of_thread[THREADS];
    const uint32_t n = sono_count_row_samples(&job), first = threadIdx.x * BINS_PER_THREAD;
    for (uint32_t bin = threadIdx.x; bin < SONO_LEVEL_BINS; bin += THREADS)
        histogram[bin] = 0;
    __syncthreads();
    for (uint32_t k = threadIdx.x; k < n; k += THREADS)
        atomicAdd(&histogram[sono_row_sample_bin(&job, blockIdx.x, k)], 1);
    __syncthreads();
    const uint32_t n_lit = n - histogram[0];
    uint32_t n_own = 0, n_below = 0;
    for (uint32_t bin = max(first, 1u); bin < first + BINS_PER_THREAD; bin++)
        n_own += histogram[bin];
    of_thread[threadIdx.x] = n_own;
    __syncthreads();
    for (unsigned t = 0; n_own && t < threadIdx.x; t++)
        n_below += of_thread[t];
    for (uint32_t bin = max(first, 1u); n_own && bin < first + BINS_PER_THREAD;
         n_below += histogram[bin++])
        if (2 * n_below < n_lit && 2 * (n_below + histogram[bin]) >= n_lit)
            job.medians[blockIdx.x] =
                sono_level_in_bin(bin, (0.5f * n_lit - n_below) / histogram[bin]);
    if (!n_lit && !threadIdx.x)
        job.medians[blockIdx.x] = 0;
}

/* It also takes each image's strongest pixels, and clears the counts that the next kernels add to.
 */
__global__ void row_floors(const __grid_constant__ sono_localize_job job)
{
    const size_t i = (size_t)blockIdx.x * THREADS + threadIdx.x;
    if (i < job.n[2])
        job.floors[i] = sono_row_floor(&job, (int)i);
    if (i < job.problem.n_frames) {
        sono_spread_strongest(&job, i);
        job.n_peaks[i] = 0;
    }
    for (size_t k = i; !blockIdx.x && k < SONO_SURVEY_FRAMES * SONO_SURVEY_STEPS; k += THREADS)
        job.survey[k] = 0;
}

__device__ int row_of(const sono_localize_job &job, size_t pixel)
{
    return (uint32_t)pixel / (uint32_t)(job.n[0] * job.n[1]);
}

__device__ bool has_peak(const sono_localize_job &job, size_t frame, size_t pixel, float threshold)
{
    const float power = sono_localize_power(&job, frame, pixel);
    return power > sono_least_peak_power(&job, frame, row_of(job, pixel), threshold) &&
           sono_is_peak(&job, frame, pixel, power);
}

__global__ void survey_peaks(const __grid_constant__ sono_localize_job job, float threshold)
{
    const size_t pixel = (size_t)blockIdx.x * THREADS + threadIdx.x;
    const size_t frame = sono_surveyed_frame(&job, blockIdx.y);
    if (pixel >= job.n_pixels || !has_peak(job, frame, pixel, threshold))
        return;
    int step = sono_survey_step(&job, row_of(job, pixel), sono_localize_power(&job, frame, pixel));
    atomicAdd(&job.survey[blockIdx.y * SONO_SURVEY_STEPS + step], 1);
}

__global__ void choose_threshold(const __grid_constant__ sono_localize_job job)
{
    *job.threshold = sono_choose_threshold(&job);
}

__global__ void find_peaks(const __grid_constant__ sono_localize_job job)
{
    const size_t pixel = (size_t)blockIdx.x * THREADS + threadIdx.x;
    if (pixel >= job.n_pixels)
        return;
    const float threshold = *job.threshold;
    for (size_t frame = blockIdx.y; frame < job.problem.n_frames; frame += gridDim.y) {
        if (!has_peak(job, frame, pixel, threshold))
            continue;
        const uint32_t i = atomicAdd(&job.n_peaks[frame], 1);
        if (i < job.max_peaks)
            job.peaks[frame * job.max_peaks + i].pixel = pixel;
    }
}

/* The peaks are fitted here, where every thread of a warp has one. */
__global__ void drop_side_lobes(const __grid_constant__ sono_localize_job job)
{
    const size_t frame = blockIdx.x;
    const uint32_t n_all = job.n_peaks[frame], n = n_all <= job.max_peaks ? n_all : 0;
    sono_peak *peaks = job.peaks + frame * job.max_peaks;
    for (uint32_t i = threadIdx.x; i < n; i += THREADS) {
        const uint32_t pixel = peaks[i].pixel;
        peaks[i] = sono_fit_peak(&job, frame, pixel, sono_localize_power(&job, frame, pixel));
    }
    __syncthreads();
    uint32_t n_dropped = 0;
    for (uint32_t i = threadIdx.x; i < n; i += THREADS) {
        const sono_peak peak = peaks[i];
        bool is_dropped = peak.margin < 0;
        for (uint32_t j = 0; j < n; j++)
            is_dropped |= sono_is_side_lobe(&peak, &peaks[j]);
        if (is_dropped)
            peaks[i].margin = -1;
        n_dropped += is_dropped;
    }
    n_dropped = (uint32_t)sono_block_sum<THREADS>(n_dropped);
    if (!threadIdx.x)
        job.n_bubbles[frame] = n_all - n_dropped;
}

/* The block after the last frame's writes the counts. */
__global__ void write_rows(const __grid_constant__ sono_localize_job job)
{
    const size_t frame = blockIdx.x;
    uint64_t n_before = 0, n_left_out = 0;
    for (size_t f = threadIdx.x; f < frame; f += THREADS)
        (sono_is_crowded(&job, f) ? n_left_out : n_before) += job.n_bubbles[f];
    n_before = (uint64_t)sono_block_sum<THREADS>((double)n_before);
    if (frame == job.problem.n_frames) {
        n_left_out = (uint64_t)sono_block_sum<THREADS>((double)n_left_out);
        if (!threadIdx.x)
            job.counts[0] = n_before, job.counts[1] = n_left_out;
        return;
    }
    const uint32_t n = sono_is_crowded(&job, frame) ? 0 : job.n_peaks[frame];
    const sono_peak *peaks = job.peaks + frame * job.max_peaks;
    for (uint32_t i = threadIdx.x; i < n; i += THREADS) {
        if (peaks[i].margin < 0)
            continue;
        uint32_t rank = 0;
        for (uint32_t j = 0; j < n; j++)
            rank += !(peaks[j].margin < 0) && peaks[j].pixel < peaks[i].pixel;
        job.out[n_before + rank] = sono_bubble_of(&job, frame, &peaks[i]);
    }
}

} // namespace

sono_status sono_localize_cuda(const sono_localize_job *job, sono_stream stream, sono_error *err)
{
    const size_t n_frames = job->problem.n_frames, n_rows = job->n[2];
    const dim3 pixels(sono_ceil_div(job->n_pixels, THREADS),
                      SONO_MIN(sono_ceil_div(n_frames, 4), MAX_BLOCKS));
    row_medians<<<n_rows, THREADS, 0, stream>>>(*job);
    SONO_TRY(sono_gpu_check(cudaGetLastError(), "row_medians kernel", err));
    row_floors<<<sono_ceil_div(SONO_MAX(n_rows, n_frames), THREADS), THREADS, 0, stream>>>(*job);
    SONO_TRY(sono_gpu_check(cudaGetLastError(), "row_floors kernel", err));
    if (job->n_surveyed)
        survey_peaks<<<dim3(pixels.x, job->n_surveyed), THREADS, 0, stream>>>(
            *job, sono_survey_threshold(job, 0));
    SONO_TRY(sono_gpu_check(cudaGetLastError(), "survey_peaks kernel", err));
    choose_threshold<<<1, 1, 0, stream>>>(*job);
    SONO_TRY(sono_gpu_check(cudaGetLastError(), "choose_threshold kernel", err));
    find_peaks<<<pixels, THREADS, 0, stream>>>(*job);
    SONO_TRY(sono_gpu_check(cudaGetLastError(), "find_peaks kernel", err));
    drop_side_lobes<<<n_frames, THREADS, 0, stream>>>(*job);
    SONO_TRY(sono_gpu_check(cudaGetLastError(), "drop_side_lobes kernel", err));
    write_rows<<<n_frames + 1, THREADS, 0, stream>>>(*job);
    return sono_gpu_check(cudaGetLastError(), "write_rows kernel", err);
}
