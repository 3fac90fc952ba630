/* The list of delay-and-sum variants, and the choice among them. */
#include "kernels/das/das.h"

extern const sono_das_variant sono_das_ensemble_sorted, sono_das_ensemble_wgmma,
    sono_das_ensemble_sparse, sono_das_ensemble_mma, sono_das_ensemble_gather;
extern const sono_das_variant sono_das_cuda_staged_half, sono_das_cuda_staged_float;
extern const sono_das_variant sono_das_cuda_direct;
extern const sono_das_variant sono_das_avx512, sono_das_avx512_lean;
extern const sono_das_variant sono_das_avx2, sono_das_avx2_lean;
extern const sono_das_variant sono_das_portable, sono_das_portable_lean;

const sono_das_variant *const sono_das_variants[] = {
#if SONO_HAVE_CUDA
    /* ensembles */
    &sono_das_ensemble_sorted,
    &sono_das_ensemble_wgmma,
    &sono_das_ensemble_sparse,
    &sono_das_ensemble_mma,
    &sono_das_ensemble_gather,

    /* single frames */
    &sono_das_cuda_staged_half,
    &sono_das_cuda_staged_float,
    &sono_das_cuda_direct,

#endif
#if SONO_X86
    &sono_das_avx512,
    &sono_das_avx512_lean,
    &sono_das_avx2,
    &sono_das_avx2_lean,
#endif
    &sono_das_portable,
    &sono_das_portable_lean,
    NULL,
};

const sono_das_variant *sono_das_select(const sono_das_problem *problem, const sono_target *target,
                                        size_t max_bytes)
{
    const sono_das_variant *smallest = NULL;
    size_t least_bytes = SIZE_MAX;
    for (const sono_das_variant *const *v = sono_das_variants; *v; v++) {
        if (!sono_target_runs(target, (*v)->unit) || (*v)->declines(problem, target))
            continue;
        size_t bytes = (*v)->bytes(problem, target);
        if (bytes <= max_bytes)
            return *v;
        if (bytes < least_bytes) {
            least_bytes = bytes;
            smallest = *v;
        }
    }
    return smallest;
}

#if !SONO_HAVE_CUDA
const char *sono_das_limit(const sono_das_variant *variant, const sono_das_problem *problem,
                           const sono_target *target)
{
    (void)variant, (void)problem, (void)target;
    return NULL;
}
#endif

bool sono_das_is_weighted(const sono_leg *legs, size_t n_legs)
{
    for (size_t i = 0; i < n_legs; i++)
        if (sono_leg_is_weighted(&legs[i]))
            return true;
    return false;
}
