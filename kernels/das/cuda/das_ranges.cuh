/* The scales of frames that are packed as 16-bit integers. A frame must nearly fill their range,
 * and searching for its peak would read it twice. So it is packed for the peak of the frame that
 * had its place in the batch before, and a second pass packs it again if that was far off.
 *
 * Rounding then adds noise about 98 dB under the frame's peak. If int16 RF fills its own range that
 * is about as much as its rounding left, and if it does not it is less. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_RANGES_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_RANGES_CUH

#include "kernels/das/cuda/das_tensor.cuh"

namespace das_tensor
{

/* A level's `guess` is the range, and its `excess` the peak that the first pass finds. A silent
 * frame counts as having this peak, in the units of the other orders. */
constexpr float LEAST_PEAK = 1e-3f;

__global__ static void guess_ranges(level *levels)
{
    constexpr float HEADROOM = 1.15f;
    level &mine = levels[blockIdx.x * QUAD + threadIdx.x];
    mine = {__float_as_uint(fmaxf(HEADROOM * __uint_as_float(mine.excess), LEAST_PEAK)), 0};
}

/* For the quad of frames that grid.y counts. */
struct quad_ranges {
    float gains[QUAD], peaks[QUAD] = {};

    /* Returns whether this pass has to pack them. */
    __device__ bool begin(const packed_frames &to, float output_scale, bool is_second_pass)
    {
        constexpr float LARGEST_INTEGER = 32600, MOST_HEADROOM = 1.5f;
        bool all_fit = true;
#pragma unroll
        for (int i = 0; i < QUAD; i++) {
            const unsigned frame = blockIdx.y * QUAD + i;
            const float guess = __uint_as_float(to.levels[frame].guess);
            const float peak = is_second_pass
                                   ? fmaxf(__uint_as_float(to.levels[frame].excess), LEAST_PEAK)
                                   : guess;
            const bool fits = peak <= guess && guess <= MOST_HEADROOM * peak;
            gains[i] = __fdividef(LARGEST_INTEGER, fits ? guess : peak);
            all_fit &= fits;
            if (blockIdx.x == 0 && threadIdx.x == 0)
                to.output_scales[frame] = output_scale / gains[i];
        }
        return !is_second_pass || !all_fit;
    }

    __device__ void scale(float2 (&z)[QUAD])
    {
#pragma unroll
        for (int i = 0; i < QUAD; i++) {
            peaks[i] = fmaxf(peaks[i], fmaxf(fabsf(z[i].x), fabsf(z[i].y)));
            z[i] = {z[i].x * gains[i], z[i].y * gains[i]};
        }
    }

#if __CUDA_ARCH__ >= 800
    /* Whole warps call this, in the first pass. */
    __device__ void note_peaks(const packed_frames &to) const
    {
        unsigned mine = 0;
#pragma unroll
        for (int i = 0; i < QUAD; i++) {
            const unsigned peak = __reduce_max_sync(ALL_LANES, __float_as_uint(peaks[i]));
            mine = threadIdx.x % 32 == i ? peak : mine;
        }
        if (mine)
            atomicMax(&to.levels[blockIdx.y * QUAD + threadIdx.x % 32].excess, mine);
    }
#endif
};

} // namespace das_tensor

#endif
