/* A leg at a pixel, in 8 bytes: its delay in fixed point, and its weight and phase as a complex
 * number in half precision. It leaves out the leg's offset and gain. */
#ifndef SONO_KERNELS_VIEWS_CUDA_PACKED_LEG_CUH
#define SONO_KERNELS_VIEWS_CUDA_PACKED_LEG_CUH

#include <cuda_fp16.h>

namespace sono_views
{

/* As many bits as the fraction of a half has, so that a delay's fraction becomes one by a mask. */
constexpr int FRACTION_BITS = 10, ONE_SAMPLE = 1 << FRACTION_BITS;

/* Four delays of this size add up within 32 bits. */
constexpr int MOST_SAMPLES = 1 << 18;

struct alignas(8) packed_leg {
    int delay;
    __half2 turn;
};

template <class Real>
__device__ packed_leg pack_leg(Real samples, Real turns_per_sample, float weight)
{
    const Real turns = samples * turns_per_sample;
    float sine, cosine;
    __sincosf(float(turns - rint(turns)) * 6.283185307F, &sine, &cosine);
    const Real held = fmin(fmax(samples, Real(-MOST_SAMPLES)), Real(MOST_SAMPLES));
    return {(int)rint(held * ONE_SAMPLE), __floats2half2_rn(weight * cosine, weight * sine)};
}

} // namespace sono_views

#endif
