#include "tools/bench/flow.h"

#include <complex.h>
#include <stdlib.h>

typedef struct {
    float complex *frames;
    const sono_format *format;
    size_t n_frames;
} scene;

/* The tissue is frame 0's noise, so that frame is written last; its blood is the same noise. */
static void add_to_transmit(void *context, size_t transmit, size_t worker)
{
    const scene *s = context;
    size_t n = s->format->n_samples, size = sono_format_transmit_size(s->format);
    float complex *tissue = s->frames + transmit * size;
    (void)worker;
    for (size_t f = s->n_frames; f-- > 0;) {
        float complex *frame = tissue + f * sono_format_size(s->format);
        double sway_rad = 3 * sin(2 * SONO_PI * (double)f / (double)s->n_frames);
        double complex step = cexp(I * sway_rad / (double)n), turn = 1;
        for (size_t i = 0; i < size; i++) {
            turn = i % n ? turn * step : 1;
            frame[i] = (float complex)(turn * tissue[i] + 1e-3 * frame[i]);
        }
    }
}

void flow_add_tissue(float *frames, const sono_format *format, size_t n_frames,
                     sono_threads *threads)
{
    scene s = {(float complex *)frames, format, n_frames};
    sono_threads_for(threads, format->n_transmits, add_to_transmit, &s);
}

sono_status flow_check_power(double *worst_db, const float *power, const float *images,
                             const void *frames, const sono_clutter *clutter,
                             const spot_check *check, sono_threads *threads, sono_error *err)
{
    size_t n = clutter->n_frames;
    sampled_image *exact = calloc(n, sizeof *exact);
    double *y = calloc(n, 2 * sizeof *y), *basis = NULL;
    sono_ensemble_view all = {images, SONO_C64, n, clutter->n_pixels};
    sono_status status = exact && y ? sono_clutter_basis_ref(&basis, clutter, &all, threads, err)
                                    : sono_fail_memory(err);
    for (size_t f = 0; f < n && status == SONO_OK; f++)
        status = spot_check_reference(exact + f, check,
                                      (const char *)frames + f * sono_format_bytes(&check->input),
                                      threads, err);
    *worst_db = 0;
    for (size_t i = 0; i < N_SAMPLE_POINTS && status == SONO_OK; i++) {
        sono_clutter_ref(y, basis, clutter->n_removed,
                         &(sono_ensemble_view){exact, SONO_C128, n, N_SAMPLE_POINTS}, i);
        double want = sono_power_doppler_ref(&(sono_ensemble_view){y, SONO_C128, n, 1}, 0);
        double off_db = fabs(10 * log10(power[spot_check_pixel(check, i)] / want));
        *worst_db = fmax(*worst_db, off_db);
        if (!(off_db < 1))
            status = sono_fail(err, SONO_ERR_DEVICE, "power Doppler",
                               "differs from the reference by %.1f dB, over 1", off_db);
    }
    free(exact);
    free(y);
    free(basis);
    return status;
}
