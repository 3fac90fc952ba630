/* A gate's spectrum in float64, from the definition of the Fourier transform. */
#include "kernels/flow/ref/images.h"

#include "kernels/flow/spectrum.h"

double sono_spectrum_ref(const sono_spectrum *s, const sono_ensemble_view *x, size_t bin)
{
    double radians = 2 * SONO_PI * ((double)bin / (double)s->n_bins - 0.5), power = 0;
    for (size_t i = 0; i < s->n_gated; i++) {
        sono_phasor sum = {0, 0};
        double window_power = 0;
        for (size_t f = 0; f < s->n_frames; f++) {
            double weight = pow(sin(SONO_PI * (double)(f + 1) / (double)(s->n_frames + 1)), 2);
            sono_phasor value = sono_view_value(x, f, s->gate[i]);
            sum = sono_phasor_plus(sum, weight,
                                   sono_phasor_cross(value, sono_phasor_at(radians * (double)f)));
            window_power += weight * weight;
        }
        power += sono_phasor_power(sum) / window_power;
    }
    return power / (double)(s->n_bins * s->n_gated);
}
