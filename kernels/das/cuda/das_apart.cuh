/* For sum_tile: an image for each transmit, by delay and sum in float32.
 * Threads: a thread has one pixel, and a sum for each of the bundle's 16 transmits. The receiver's
 *          phase is applied to every sample, and the transmit's once at the end.
 * Bound:   shared memory, as for their sum in float32. */
#ifndef SONO_KERNELS_DAS_CUDA_DAS_APART_CUH
#define SONO_KERNELS_DAS_CUDA_DAS_APART_CUH

#include "kernels/das/cuda/das_staged.cuh"

namespace sono_das
{

template <class Format, sono_method METHOD, int M, int PIXELS>
struct transmit_sums : pixel_sums<Format, METHOD, M, PIXELS> {
    static_assert(!Format::SCALED && METHOD == SONO_METHOD_DAS && M == 1);
    using base = pixel_sums<Format, METHOD, M, PIXELS>;

    float2 images[BUNDLE] = {}; /* each quarter's in the lane's own order */

    /* The entry is staged from the address `at` on. */
    __device__ void add_entry(const staging &plan, unsigned at, entry e)
    {
        const float *terms = shared_at<float>(at + this->terms_offset);
        const float weight = plan.tables.receive.n_planes > 1 ? terms[PIXELS] : 1;
        if (!__any_sync(ALL_LANES, weight != 0))
            return;
        const float2 turn = base::turn_at(plan, terms[0], e.phase_rad, weight);
        const unsigned back = Format::receive_delay(terms[0]) + at * base::DELAY_PER_BYTE;
#pragma unroll
        for (int q = 0; q < N_QUARTERS; q++) {
            if (!((e.unit_and_quarters & this->lit_quarters) >> q & 1))
                continue;
#pragma unroll
            for (int i = 0, t = q * QUARTER; i < QUARTER; i++, t++)
                Format::add(images[t], Format::read(i, this->selected, this->delay[0][t] + back),
                            turn);
        }
    }

    __device__ void add_stage(const staging &plan, unsigned stage, const work_list &list,
                              unsigned first, unsigned end)
    {
#pragma unroll 1
        for (unsigned i = first; i < end; i++, stage += plan.entry_bytes)
            add_entry(plan, stage, list.entries[i]);
    }

    /* The lanes' orders are undone first, so that a warp adds to one image at a time. */
    __device__ void add_to(portion work, const staging &plan, unsigned bundle)
    {
        const size_t n_pixels = sono_grid_size(&plan.scene.grid), n_images = plan.scene.n_transmits;
        const unsigned pixel = base::pixel_at(plan, base::place(0));
        if (pixel == NO_PIXEL)
            return;
        float2 *out = work.out + (blockIdx.z * n_images + bundle * BUNDLE) * n_pixels + pixel;
#pragma unroll
        for (int t = 0; t < BUNDLE; t++)
            images[t] = add_product({0, 0}, images[t], this->turn[0][t]);
#pragma unroll
        for (unsigned t = 0; t < BUNDLE; t++, out += n_pixels) {
            float2 value = images[t];
#pragma unroll
            for (unsigned by = 1; by < QUARTER; by++)
                if (base::rotation() == by)
                    value = images[t - t % QUARTER + (t - by) % QUARTER];
            if (bundle * BUNDLE + t < n_images)
                add_atomically(out, {value.x * this->gain[0], value.y * this->gain[0]});
        }
    }
};

} // namespace sono_das

#endif
