/* The scale of each packed frame. Searching for a frame's peak would read it twice, so the scale
 * comes from a few samples, and a frame that overflows it is packed again in a second pass. A
 * thread packs N values at a time, and grid.y counts the block_frames that they belong to. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_LEVELS_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_LEVELS_CUH

#include "kernels/das/cuda/das_tensor.cuh"

namespace das_tensor
{

constexpr int PACK_THREADS = 256;

struct input {
    const char *frames;
    sono_dtype dtype;
    size_t trace_samples, frame_bytes;
    unsigned n_frames;
    unsigned first_sample, n_used; /* of IQ */
    unsigned decimation;           /* 1 for IQ */
};

/* A kernel that packs, in parts that its blocks share. */
struct packer {
    void (*kernel)(packed_frames, input, size_t n_parts, bool second_pass);
    size_t n_parts;
};

packer choose_line_packer(const packed_frames &to, bool rf);

__device__ inline unsigned frame_of(const packed_frames &to, unsigned value)
{
    const unsigned first = blockIdx.y * to.block_frames, place = value & (to.block_frames - 1);
    return is_in_lines(to.order) ? frame_in_quad(first, place, to.n_frames) : first + place;
}

/* A NaN counts as nothing: it reaches the image by itself. */
__device__ inline float magnitude(float2 z) { return fmaxf(fmaxf(fabsf(z.x), fabsf(z.y)), 0); }

__device__ inline unsigned largest_in_warp(float value)
{
    for (int other = 1; other < 32; other *= 2)
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, other));
    return __float_as_uint(value);
}

/* The log2 of a frame's scale. A guess is brought to 16, which leaves 60 dB of room above it and
 * 160 dB below; a true peak is brought near the top. */
__device__ inline int scale_exponent(level peak)
{
    const int exponent = peak.excess ? 13 - (int)(peak.excess >> 23) : 4 - (int)(peak.guess >> 23);
    return min(exponent + 127, 110);
}

__device__ inline float power_of_two(int exponent)
{
    return __int_as_float((exponent + 127) << 23);
}

/* Settles the frames' output scales, and tells whether one of them overflowed, which is rare. An
 * infinite sample spoils its whole frame. */
__device__ inline bool begin_second_pass(const packed_frames &to)
{
    await_earlier_kernels();
    const unsigned frame = frame_of(to, threadIdx.x);
    const level peak = to.levels[frame];
    if (blockIdx.x == 0 && threadIdx.x < to.block_frames)
        to.output_scales[frame] = isinf(__uint_as_float(max(peak.guess, peak.excess)))
                                      ? nanf("")
                                      : to.turn_scale * power_of_two(-scale_exponent(peak));
    return __any_sync(ALL_LANES, peak.excess);
}

template <int N>
__device__ void read_scales(float (&scale)[N], const packed_frames &to, bool second_pass)
{
    await_earlier_kernels();
#pragma unroll
    for (int i = 0; i < N; i++) {
        const level *known = &to.levels[frame_of(to, i)];
        scale[i] = power_of_two(scale_exponent({known->guess, second_pass ? known->excess : 0}));
    }
}

/* Whole warps call this. */
template <int N>
__device__ void note_overflows(const packed_frames &to, const float2 (&z)[N],
                               const float (&scale)[N])
{
    bool overflows = false;
#pragma unroll
    for (int i = 0; i < N; i++)
        overflows |= magnitude(z[i]) * scale[i] > LARGEST_PACKED;
    if (!__any_sync(ALL_LANES, overflows))
        return;
#pragma unroll
    for (int i = 0; i < N; i++) {
        const unsigned peak = largest_in_warp(magnitude(z[i]));
        unsigned *excess = &to.levels[frame_of(to, i)].excess;
        if (threadIdx.x % 32 == 0 && __uint_as_float(peak) * scale[i] > LARGEST_PACKED &&
            peak > __ldcg(excess))
            atomicMax(excess, peak);
    }
}

} // namespace das_tensor

#endif
