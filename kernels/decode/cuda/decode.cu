/* The GPU's decoding. Reference: sono_decode_ref.
 * Layout:  [trace][sample] in and out, with only the alignment of one real number.
 * Threads: with no delays, a block makes 128 elements x 128 numbers of one channel, 8 x 8 a thread,
 *          from 16 transmits at a time in shared memory. With delays, a lane keeps to one frequency
 *          and makes 8 elements x 4 rows there, so the spectra stay as the FFTs give and take them.
 * Bound:   float32 issue with no delays. With delays, the L1 cache in the product and DRAM in the
 *          rest. Tensor cores would round the samples, whose sums nearly cancel. */
#include "base/cuda/pieces.h"
#include "kernels/decode/decode_unit.h"
#include "kernels/traces/cuda/block_sum.cuh"

namespace
{

constexpr int THREADS = 256;
constexpr int TILE = SONO_DECODE_GPU_ROWS, DEPTH = SONO_DECODE_DEPTH;

/* A thread's eight rows or columns of a tile are two runs of four, half a tile apart. */
__device__ inline void load_runs(float (&to)[8], const float *row, int run)
{
    float4 low = ((const float4 *)row)[run], high = ((const float4 *)row)[run + TILE / 8];
    to[0] = low.x, to[1] = low.y, to[2] = low.z, to[3] = low.w;
    to[4] = high.x, to[5] = high.y, to[6] = high.z, to[7] = high.w;
}

__device__ inline void store_run(float *to, const float *values, int n_left)
{
    if (n_left >= 4 && (uintptr_t)to % sizeof(float4) == 0) {
        *(float4 *)to = {values[0], values[1], values[2], values[3]};
        return;
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (i < n_left)
            to[i] = values[i];
}

/* blockIdx.x counts tiles of elements fastest, so that those which share samples run together, then
 * tiles of numbers, and then channels. blockIdx.y counts frames. */
template <class T>
__global__ void __launch_bounds__(THREADS, 2)
    decode_samples(sono_decode_job job, unsigned first_block)
{
    const unsigned block = first_block + blockIdx.x;
    __shared__ __align__(16) float weights[DEPTH][TILE], samples[DEPTH][TILE];
    const sono_decoding &p = job.problem;
    const int length = job.length, n_transmits = p.n_transmits;
    const unsigned n_across = job.table_row / TILE, n_along = sono_ceil_div(length, TILE);
    const int first_element = block % n_across * TILE;
    const int first = block / n_across % n_along * TILE;
    const unsigned channel = block / n_across / n_along;
    const int high = threadIdx.x / 16, low = threadIdx.x % 16;

    /* Sixteen threads fetch each transmit, while the products of the ones before are summed. */
    float4 next_weights[2];
    T next_samples[8];
    auto fetch = [&](int transmit) {
        const float4 *row = (const float4 *)(job.table + transmit * job.table_row + first_element);
        next_weights[0] = __ldg(row + low);
        next_weights[1] = __ldg(row + low + 16);
        /* Past the last transmit the weights are zero. */
        const T *trace =
            (const T *)job.in +
            sono_decode_source(&job, blockIdx.y, min(transmit, n_transmits - 1), channel);
#pragma unroll
        for (int i = 0; i < 8; i++)
            next_samples[i] = trace[min(first + low + 16 * i, length - 1)];
    };
    float sums[8][8] = {};
    fetch(high);
    for (int transmit = 0; transmit < n_transmits; transmit += DEPTH) {
        ((float4 *)weights[high])[low] = next_weights[0];
        ((float4 *)weights[high])[low + 16] = next_weights[1];
#pragma unroll
        for (int i = 0; i < 8; i++)
            samples[high][low + 16 * i] = (float)next_samples[i];
        __syncthreads();
        if (transmit + DEPTH < n_transmits)
            fetch(transmit + DEPTH + high);
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
            float w[8], x[8];
            load_runs(w, weights[k], high);
            load_runs(x, samples[k], low);
#pragma unroll
            for (int row = 0; row < 8; row++)
#pragma unroll
                for (int i = 0; i < 8; i++)
                    sums[row][i] = fmaf(w[row], x[i], sums[row][i]);
        }
        __syncthreads();
    }
#pragma unroll
    for (int row = 0; row < 8; row++) {
        const int element = first_element + 4 * high + row % 4 + row / 4 * (TILE / 2);
        if (element >= (int)p.n_elements)
            continue;
        float *trace = job.out + sono_decode_destination(&job, blockIdx.y, element, channel);
#pragma unroll
        for (int run = 0; run < 2; run++) {
            const int at = first + 4 * low + run * (TILE / 2);
            store_run(trace + at, sums[row] + 4 * run, length - at);
        }
    }
}

/* Of a real trace, by the whole block. */
template <class T> __device__ inline float find_mean(const T *trace, int n_samples)
{
    double sum = 0;
    for (int n = threadIdx.x; n < n_samples; n += THREADS)
        sum += trace[n];
    return sono_block_sum<THREADS>(sum) / n_samples;
}

/* A block makes one row of one transmit, padded with zeros. */
template <class T>
__global__ void __launch_bounds__(THREADS) pad_rows(sono_decode_job job, unsigned first_block)
{
    const unsigned block = first_block + blockIdx.x;
    const sono_decoding &p = job.problem;
    const unsigned transmit = block / job.n_rows, row = block % job.n_rows;
    const int parts = sono_decoding_parts(&p);
    const unsigned channel = parts == 2 ? row : 2 * row;
    const T *in = (const T *)job.in;
    const T *real = in + sono_decode_source(&job, 0, transmit, channel), *imaginary = nullptr;
    if (parts == 2)
        imaginary = real + 1;
    else if (channel + 1 < p.n_channels)
        imaginary = in + sono_decode_source(&job, 0, transmit, channel + 1);
    const float real_mean = parts == 1 ? find_mean(real, p.n_samples) : 0;
    const float imaginary_mean = parts == 1 && imaginary ? find_mean(imaginary, p.n_samples) : 0;
    float2 *to = (float2 *)job.spectra[0] + block * p.fft_length;
#pragma unroll 4
    for (int n = threadIdx.x; n < (int)p.fft_length; n += THREADS) {
        const bool is_recorded = n < (int)p.n_samples;
        to[n] = {is_recorded ? (float)real[parts * n] - real_mean : 0,
                 is_recorded && imaginary ? (float)imaginary[parts * n] - imaginary_mean : 0};
    }
}

constexpr int OWN_ELEMENTS = 8, OWN_ROWS = 4;
constexpr int BLOCK_ELEMENTS = 2 * OWN_ELEMENTS, BLOCK_ROWS = THREADS / 32 / 2 * OWN_ROWS;

/* blockIdx.x counts tiles of elements fastest, then tiles of rows, and then runs of 32 bins, so
 * that the blocks which run together share what they read. */
__global__ void __launch_bounds__(THREADS, 2) decode_bins(sono_decode_job job, unsigned first_block)
{
    const unsigned block = first_block + blockIdx.x;
    const sono_decoding &p = job.problem;
    const int n_elements = p.n_elements, n_rows = job.n_rows, length = p.fft_length;
    const int n_bins = sono_decoding_bins(&p), warp = threadIdx.x / 32;
    const unsigned n_across = sono_ceil_div(n_elements, BLOCK_ELEMENTS);
    const unsigned n_along = sono_ceil_div(n_rows, BLOCK_ROWS);
    const int element = block % n_across * BLOCK_ELEMENTS + warp % 2 * OWN_ELEMENTS;
    const int row = block / n_across % n_along * BLOCK_ROWS + warp / 2 * OWN_ROWS;
    const int bin = block / n_across / n_along * 32 + threadIdx.x % 32;
    if (element >= n_elements || row >= n_rows || bin >= length)
        return;
    /* conj(w) y is conj(w conj(y)). */
    const float sign = bin < n_bins ? 1 : -1;
    const float2 *weights =
        (const float2 *)job.table + (size_t)element * n_bins + (bin < n_bins ? bin : length - bin);
    const float2 *heard = (const float2 *)job.spectra[1] + (size_t)row * length + bin;
    float2 sums[OWN_ELEMENTS][OWN_ROWS] = {};
    for (int t = 0; t < (int)p.n_transmits; t++) {
        float2 y[OWN_ROWS];
#pragma unroll
        for (int r = 0; r < OWN_ROWS; r++) {
            y[r] = __ldg(heard + min(r, n_rows - 1 - row) * length);
            y[r].y *= sign;
        }
#pragma unroll
        for (int e = 0; e < OWN_ELEMENTS; e++) {
            const float2 w = __ldg(weights + min(e, n_elements - 1 - element) * n_bins);
#pragma unroll
            for (int r = 0; r < OWN_ROWS; r++) {
                sums[e][r].x = fmaf(w.x, y[r].x, fmaf(-w.y, y[r].y, sums[e][r].x));
                sums[e][r].y = fmaf(w.x, y[r].y, fmaf(w.y, y[r].x, sums[e][r].y));
            }
        }
        weights += (size_t)n_elements * n_bins;
        heard += (size_t)n_rows * length;
    }
#pragma unroll
    for (int e = 0; e < OWN_ELEMENTS; e++)
#pragma unroll
        for (int r = 0; r < OWN_ROWS; r++)
            if (element + e < n_elements && row + r < n_rows)
                ((float2 *)
                     job.spectra[0])[((size_t)(element + e) * n_rows + row + r) * length + bin] = {
                    sums[e][r].x, sign * sums[e][r].y};
}

/* A block takes one row of one element. */
__global__ void __launch_bounds__(THREADS) trim_rows(sono_decode_job job, unsigned first_block)
{
    const unsigned block = first_block + blockIdx.x;
    const sono_decoding &p = job.problem;
    const unsigned element = block / job.n_rows, row = block % job.n_rows;
    const int parts = sono_decoding_parts(&p);
    const unsigned channel = parts == 2 ? row : 2 * row;
    float *real = job.out + sono_decode_destination(&job, 0, element, channel);
    float *imaginary = parts == 2 ? real + 1 : real + job.length;
    const bool has_imaginary = parts == 2 || channel + 1 < p.n_channels;
    const float2 *from = (const float2 *)job.spectra[1] + block * p.fft_length;
#pragma unroll 4
    for (int n = threadIdx.x; n < (int)p.n_samples; n += THREADS) {
        const float2 value = __ldg(from + n);
        real[parts * n] = value.x;
        if (has_imaginary)
            imaginary[parts * n] = value.y;
    }
}

sono_status launch(void (*kernel)(sono_decode_job, unsigned), size_t n_blocks, size_t n_frames,
                   double block_products, const sono_decode_job &job, sono_stream stream,
                   sono_error *err)
{
    const auto launch_some = [&](unsigned first, unsigned count) {
        kernel<<<dim3(count, n_frames), THREADS, 0, stream>>>(job, first);
    };
    return sono_in_pieces("decode kernel", n_blocks, SONO_TAP_CYCLES * block_products * n_frames,
                          stream, err, launch_some);
}

template <class T>
sono_status decode_spectra(const sono_decode_job &job, sono_stream stream, sono_error *err)
{
    const sono_decoding &p = job.problem;
    size_t n_tiles = sono_ceil_div(p.n_elements, BLOCK_ELEMENTS) *
                     sono_ceil_div(job.n_rows, BLOCK_ROWS) * sono_ceil_div(p.fft_length, 32);
    SONO_TRY(launch(pad_rows<T>, p.n_transmits * job.n_rows, 1, p.fft_length, job, stream, err));
    SONO_TRY(
        sono_fft_run(job.forward, job.spectra[1], job.spectra[0], SONO_FFT_FORWARD, stream, err));
    SONO_TRY(launch(decode_bins, n_tiles, 1, 4.0 * BLOCK_ELEMENTS * BLOCK_ROWS * 32 * p.n_transmits,
                    job, stream, err));
    SONO_TRY(
        sono_fft_run(job.backward, job.spectra[1], job.spectra[0], SONO_FFT_INVERSE, stream, err));
    return launch(trim_rows, p.n_elements * job.n_rows, 1, p.fft_length, job, stream, err);
}

template <class T> sono_status decode(sono_decode_job job, sono_stream stream, sono_error *err)
{
    const sono_decoding &p = job.problem;
    const size_t n_tiles = job.table_row / TILE * sono_ceil_div(job.length, TILE) * p.n_channels;
    const size_t most_frames = p.delays_samples ? 1 : UINT16_MAX;
    for (size_t n_left = job.n_frames, n; n_left; n_left -= n) {
        n = SONO_MIN(n_left, most_frames);
        SONO_TRY(p.delays_samples ? decode_spectra<T>(job, stream, err)
                                  : launch(decode_samples<T>, n_tiles, n,
                                           1.0 * TILE * TILE * p.n_transmits, job, stream, err));
        job.in = (const T *)job.in + n * p.n_traces * job.length;
        job.out += n * p.n_elements * p.n_frame_channels * job.length;
    }
    return SONO_OK;
}

} // namespace

sono_status sono_decode_cuda(const sono_decode_job *job, sono_stream stream, sono_error *err)
{
    switch (sono_dtype_real(job->problem.dtype)) {
    case SONO_I16: return decode<int16_t>(*job, stream, err);
    case SONO_I32: return decode<int32_t>(*job, stream, err);
    case SONO_F32: return decode<float>(*job, stream, err);
    default: return decode<double>(*job, stream, err);
    }
}
