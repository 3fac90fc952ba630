/* The images of patches by angle. Reference: sono_subimages_ref.
 * Layout:  terms are [patch][leg][pixel], so a warp reads them together.
 * Threads: a block for each patch and transmit bin; in it a warp for each receive bin, with a lane
 *          for each pixel. Every pair lies in four images, and is read once for each.
 * Bound:   the latency of reading traces through the cache. */
#include "base/cuda/pieces.h"
#include "kernels/das/cuda/das_scene.cuh"
#include "kernels/tomography/subimages.h"

namespace
{

using namespace sono_das;

static_assert(SONO_PATCH_PIXELS == WARP, "a warp takes a patch");
constexpr unsigned TERM_WARPS = 8;

struct job {
    sono_das_problem scene;
    const float *angles, *iq;
    sono_patch_term *terms;
    float2 *images;
};

__global__ void __launch_bounds__(TERM_WARPS *WARP)
    find_terms(const __grid_constant__ job j, unsigned first_patch)
{
    const size_t n_legs = j.scene.n_transmits + j.scene.n_receivers,
                 patch = first_patch + blockIdx.x;
    for (size_t leg = threadIdx.y; leg < n_legs; leg += TERM_WARPS)
        if (j.angles[patch * n_legs + leg] != SONO_NO_ANGLE)
            j.terms[(patch * n_legs + leg) * WARP + threadIdx.x] =
                sono_patch_term_of(&j.scene, leg, patch, threadIdx.x);
}

__global__ void __launch_bounds__(SONO_N_BINS *WARP)
    sum_images(const __grid_constant__ job j, unsigned first_patch)
{
    const sono_das_problem &p = j.scene;
    const size_t n_legs = p.n_transmits + p.n_receivers, patch = first_patch + blockIdx.y;
    const float *angles = j.angles + patch * n_legs;
    const sono_patch_term *terms = j.terms + patch * n_legs * WARP + threadIdx.x;
    float2 image = {0, 0};
    for (size_t r = 0; r < p.n_receivers; r++) {
        const float heard = sono_bin_share(angles[p.n_transmits + r], threadIdx.y);
        if (heard == 0)
            continue;
        const sono_patch_term back = terms[(p.n_transmits + r) * WARP];
        for (size_t t = 0; t < p.n_transmits; t++) {
            const float weight = heard * sono_bin_share(angles[t], blockIdx.x);
            const int trace = weight == 0 ? -1 : p.trace_of[t * p.n_receivers + r];
            if (trace < 0)
                continue;
            const sono_patch_term sent = terms[t * WARP];
            float echo[2];
            sono_patch_echo(echo, j.iq + 2 * size_t(trace) * p.n_samples, (int)p.n_samples,
                            sent.delay_samples, back);
            image = add_product(image, {echo[0], echo[1]}, {weight * sent.re, weight * sent.im});
        }
    }
    j.images[((patch * SONO_N_BINS + blockIdx.x) * SONO_N_BINS + threadIdx.y) * WARP +
             threadIdx.x] = image;
}

sono_status run(job *j, float *images, const sono_das_problem *p, const float *angles,
                sono_error *err)
{
    const size_t n_patches = sono_count_patches(&p->grid);
    const size_t n_angles = n_patches * (p->n_transmits + p->n_receivers);
    SONO_TRY(scene_create(&j->scene, p, err));
    SONO_TRY(make_array(&j->angles, n_angles, angles, err));
    SONO_TRY(make_array(&j->terms, n_angles * WARP, nullptr, err));
    SONO_TRY(make_array(&j->images, n_patches * SONO_PATCH_FLOATS / 2, nullptr, err));
    const auto launch = [&](unsigned first, unsigned count) {
        find_terms<<<count, dim3(WARP, TERM_WARPS), 0, cudaStreamPerThread>>>(*j, first);
        sum_images<<<dim3(SONO_N_BINS, count), dim3(WARP, SONO_N_BINS), 0, cudaStreamPerThread>>>(
            *j, first);
    };
    const double pixel_cycles = SONO_LEG_CYCLES * (p->n_transmits + p->n_receivers) +
                                8 * SONO_TERM_CYCLES * p->n_transmits * p->n_receivers;
    SONO_TRY(sono_in_pieces("sum_images", n_patches, WARP * pixel_cycles, cudaStreamPerThread, err,
                            launch));
    return sono_gpu_copy(images, j->images, n_patches * SONO_PATCH_FLOATS * sizeof(float),
                         cudaStreamPerThread, err);
}

} // namespace

sono_status sono_subimages_cuda(float *images, const sono_das_problem *problem, const float *angles,
                                const float *iq, sono_error *err)
{
    job j = {};
    j.iq = iq;
    const sono_status status = run(&j, images, problem, angles, err);
    sono_error later;
    const sono_status finished =
        sono_stream_finish(cudaStreamPerThread, status == SONO_OK ? err : &later);
    scene_destroy(&j.scene);
    free_array(j.angles);
    free_array(j.terms);
    free_array(j.images);
    return status == SONO_OK ? finished : status;
}
