#include "kernels/tomography/subimages.h"

void sono_subimages_ref(double out[2], const sono_das_problem *problem, const float *angles,
                        const float *iq, size_t index)
{
    const size_t image = index / SONO_PATCH_PIXELS, patch = image / SONO_N_BINS / SONO_N_BINS;
    const sono_pixel pixel = sono_patch_pixel(&problem->grid, patch, index % SONO_PATCH_PIXELS);
    angles += patch * (problem->n_transmits + problem->n_receivers);
    sono_das_problem pair = *problem;
    pair.n_transmits = pair.n_receivers = 1;
    out[0] = out[1] = 0;
    for (size_t t = 0; t < problem->n_transmits; t++)
        for (size_t r = 0; r < problem->n_receivers; r++) {
            const double weight =
                sono_bin_share(angles[t], (int)(image / SONO_N_BINS % SONO_N_BINS)) *
                sono_bin_share(angles[problem->n_transmits + r], (int)(image % SONO_N_BINS));
            if (weight == 0)
                continue;
            pair.transmit_legs = problem->transmit_legs + t;
            pair.phase_rad = problem->phase_rad + t;
            pair.receive_legs = problem->receive_legs + r;
            pair.trace_of = problem->trace_of + t * problem->n_receivers + r;
            double term[2];
            sono_das_ref(term, &pair, iq, SONO_C64, pixel.index, 0, 1);
            out[0] += weight * term[0];
            out[1] += weight * term[1];
        }
}
