/* What the CUDA kernels of the adjoint share. */
#ifndef SONO_KERNELS_ADJOINT_CUDA_ADJOINT_CUH
#define SONO_KERNELS_ADJOINT_CUDA_ADJOINT_CUH

#include "base/cuda/pieces.h"
#include "kernels/adjoint/adjoint_unit.h"
#include "kernels/das/cuda/das_scene.cuh"

namespace sono_adjoints
{

using sono_das::add_atomically, sono_das::add_product, sono_das::add_scaled, sono_das::ALL_LANES,
    sono_das::WARP;

constexpr int SLOTS = SONO_TILE_SLOTS;
constexpr size_t MOST_BLOCKS = 65535; /* along a grid's y or z */

__device__ inline float2 product(float2 a, float2 b)
{
    return {fmaf(a.x, b.x, -a.y * b.y), fmaf(a.x, b.y, a.y * b.x)};
}

__device__ inline float2 conjugate(float2 a) { return {a.x, -a.y}; }

/* Adding this rounds a number of up to 2^22 to a whole one, which the sum's low bits then hold. */
constexpr float ROUNDER = 0x1.8p23f;

__device__ inline float2 slot_phasor(float first_turns, float turns_per_sample, float delay,
                                     float weight)
{
    const float turns = fmaf(turns_per_sample, delay, first_turns);
    return sono_das::phasor(float(2 * SONO_PI) * (turns - ((turns + ROUNDER) - ROUNDER)), weight);
}

/* A delay of 0 or more, as its fraction and its whole samples plus WHOLE_BIAS. */
constexpr unsigned WHOLE_BIAS = 0x4B000000;

__device__ inline unsigned split_delay(float *fraction, float delay)
{
    const float whole = __fadd_rd(delay, 0x1p23f);
    *fraction = delay - (whole - 0x1p23f);
    return __float_as_uint(whole);
}

__device__ inline float2 read_pixel(const float2 *image, int place)
{
    return place < 0 ? float2{0, 0} : image[place];
}

/* The bits of the larger part's size. They rise with it, and those of NaN are the highest. */
__device__ inline unsigned larger_part_bits(float2 y)
{
    return max(__float_as_uint(y.x) << 1, __float_as_uint(y.y) << 1) >> 1;
}

/* A level by which it is safe to divide. One that is not a number stays so. */
__device__ inline float raised_level(float level)
{
    return __uint_as_float(max(__float_as_uint(level), __float_as_uint(0x1p-100f)));
}

/* Into how many parts work that makes n_blocks is cut, so that every multiprocessor has several. */
inline size_t count_parts(const sono_adjoint_call *call, size_t n_blocks)
{
    return sono_ceil_div(8 * size_t(call->target->gpu.n_multiprocessors), n_blocks);
}

/* Calls launch(tables) for runs of the tiles, each with tables that hold only those tiles. */
template <class Launch>
sono_status for_tiles(const char *kernel, const sono_adjoint_tables &all, double slot_cycles,
                      sono_stream stream, sono_error *err, Launch launch)
{
    const auto launch_some = [&](size_t first, size_t count) {
        sono_adjoint_tables t = all;
        t.first_tile += first;
        t.n_tiles = count;
        for (sono_table_side &side : t.sides) {
            side.spans += first * side.n_legs;
            side.delays += first * side.n_legs * SLOTS;
            if (side.weights)
                side.weights += first * side.n_legs * SLOTS;
        }
        launch(t);
    };
    return sono_in_pieces(kernel, all.n_tiles, SLOTS * slot_cycles, stream, err, launch_some);
}

inline double count_legs(const sono_adjoint_tables &t)
{
    return double(t.sides[0].n_legs + t.sides[1].n_legs);
}
inline double count_pairs(const sono_adjoint_tables &t)
{
    return double(t.sides[0].n_legs * t.sides[1].n_legs);
}

sono_adjoint_kernel run_forward, run_adjoint, run_gradient, run_on_tensor_cores;
bool suits_tensor_cores(const sono_adjoint_call *call);

} // namespace sono_adjoints

#endif
