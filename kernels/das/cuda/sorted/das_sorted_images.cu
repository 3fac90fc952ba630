/* add_images: the partial images of das_sorted.cuh, added into the frames' images.
 * Layout:  partial_images in; complex64 [frame][pixel] out.
 * Threads: one for each pixel and piece. A pixel's four pieces are two whole sectors.
 * Bound:   DRAM. */
#include "kernels/das/cuda/sorted/das_sorted.cuh"

namespace das_tensor
{

constexpr int THREADS = 256, TOGETHER = 4;

template <bool ARE_FLOATS>
__device__ static void add_piece(float2 (&sums)[PIECE_FRAMES], const uint4 (&items)[2])
{
#pragma unroll
    for (int i = 0; i < PIECE_FRAMES; i++) {
        const float2 z = ARE_FLOATS ? ((const float2 *)items)[i]
                                    : __half22float2(from_bits(((const unsigned *)items)[i]));
        sums[i] = {sums[i].x + z.x, sums[i].y + z.y};
    }
}

template <bool ARE_FLOATS>
__global__ static void __launch_bounds__(THREADS) add_images(const __grid_constant__ job work)
{
    constexpr int ITEMS = ARE_FLOATS ? 2 : 1;
    const partial_images &from = work.partial;
    const size_t n_pixels = work.geometry.n_pixels;
    const size_t pixel = ((size_t)blockIdx.x * THREADS + threadIdx.x) / RUN_PIECES;
    const unsigned piece = threadIdx.x % RUN_PIECES;
    if (pixel >= n_pixels)
        return;
    const uint4 *run =
        from.data +
        (blockIdx.y * work.geometry.n_patches * PATCH_PIXELS * RUN_PIECES + piece) * ITEMS;
    float2 sums[PIECE_FRAMES] = {};
    for (unsigned first = 0; first < from.n_subapertures; first += TOGETHER) {
        int places[TOGETHER];
        uint4 items[TOGETHER][2] = {};
#pragma unroll
        for (int k = 0; k < TOGETHER; k++)
            places[k] = first + k < from.n_subapertures
                            ? __ldg(from.places + (first + k) * n_pixels + pixel)
                            : -1;
#pragma unroll
        for (int k = 0; k < TOGETHER; k++)
#pragma unroll
            for (int i = 0; i < ITEMS; i++)
                if (places[k] >= 0)
                    items[k][i] = __ldg(run + (size_t)places[k] * (RUN_PIECES * ITEMS) + i);
#pragma unroll
        for (int k = 0; k < TOGETHER; k++)
            add_piece<ARE_FLOATS>(sums, items[k]);
    }
    const float unscale = 1 / from.scale;
#pragma unroll
    for (int i = 0; i < PIECE_FRAMES; i++) {
        const unsigned frame = blockIdx.y * RUN_FRAMES + i / 2 * OCTET + 2 * piece + i % 2;
        if (frame >= work.n_frames)
            continue;
        float2 *out = work.out + frame * n_pixels + pixel;
        *out = sono_das::add_scaled(work.of_remainders ? *out : float2{0, 0},
                                    {sums[i].x * unscale, sums[i].y * unscale},
                                    work.frames.output_scales[frame]);
    }
}

sono_status add_partial_images(const job &work, sono_stream stream, sono_error *err)
{
    const dim3 blocks(sono_ceil_div(work.geometry.n_pixels * RUN_PIECES, THREADS),
                      sono_ceil_div(work.n_frames, RUN_FRAMES));
    return sono_gpu_check(launch(work.partial.are_floats ? add_images<true> : add_images<false>,
                                 blocks, THREADS, 0, false, stream, work),
                          "add_images", err);
}

} // namespace das_tensor
