#include "kernels/tomography/subimages.h"

#include <stdlib.h>
#include <string.h>

enum { PIXELS = SONO_PATCH_PIXELS, IMAGE_FLOATS = 2 * PIXELS };

typedef struct {
    float *images;
    const sono_das_problem *problem;
    const float *angles, *iq;
    sono_patch_term *terms; /* [worker][leg][pixel] */
} job;

static void add_to_bins(float *restrict bins, size_t bin_floats, float angle,
                        const float *restrict values, size_t n)
{
    const int first = SONO_MIN((int)angle, SONO_N_BINS - 2);
    const float share = angle - (float)first;
    float *before = bins + (size_t)first * bin_floats, *after = before + bin_floats;
    for (size_t i = 0; i < n; i++)
        before[i] += (1 - share) * values[i];
    for (size_t i = 0; i < n; i++)
        after[i] += share * values[i];
}

static void sum_receivers(float *sums, const job *j, size_t t, const float *angles,
                          const sono_patch_term *terms)
{
    const sono_das_problem *p = j->problem;
    const sono_patch_term *sent = terms + t * PIXELS;
    for (size_t r = 0; r < p->n_receivers; r++) {
        const int32_t trace = p->trace_of[t * p->n_receivers + r];
        const size_t leg = p->n_transmits + r;
        if (trace < 0 || angles[leg] == SONO_NO_ANGLE)
            continue;
        float echoes[IMAGE_FLOATS];
        for (size_t i = 0; i < PIXELS; i++)
            sono_patch_echo(echoes + 2 * i, j->iq + 2 * (size_t)trace * p->n_samples,
                            (int)p->n_samples, sent[i].delay_samples, terms[leg * PIXELS + i]);
        add_to_bins(sums, IMAGE_FLOATS, angles[leg], echoes, IMAGE_FLOATS);
    }
    for (size_t i = 0; i < (size_t)SONO_N_BINS * PIXELS; i++) {
        const float re = sums[2 * i], im = sums[2 * i + 1];
        sums[2 * i] = re * sent[i % PIXELS].re - im * sent[i % PIXELS].im;
        sums[2 * i + 1] = re * sent[i % PIXELS].im + im * sent[i % PIXELS].re;
    }
}

static void image_patch(void *context, size_t patch, size_t worker)
{
    const job *j = context;
    const sono_das_problem *p = j->problem;
    const size_t n_legs = p->n_transmits + p->n_receivers;
    const float *angles = j->angles + patch * n_legs;
    sono_patch_term *terms = j->terms + worker * n_legs * PIXELS;
    float *images =
        memset(j->images + patch * SONO_PATCH_FLOATS, 0, SONO_PATCH_FLOATS * sizeof(float));
    for (size_t i = 0; i < n_legs * PIXELS; i++)
        if (angles[i / PIXELS] != SONO_NO_ANGLE)
            terms[i] = sono_patch_term_of(p, i / PIXELS, patch, i % PIXELS);
    for (size_t t = 0; t < p->n_transmits; t++) {
        if (angles[t] == SONO_NO_ANGLE)
            continue;
        float sums[SONO_N_BINS * IMAGE_FLOATS] = {0};
        sum_receivers(sums, j, t, angles, terms);
        add_to_bins(images, SONO_COUNT(sums), angles[t], sums, SONO_COUNT(sums));
    }
}

sono_status sono_subimages_make(float *images, const sono_das_problem *p, const float *angles,
                                const float *iq, const sono_target *target, sono_error *err)
{
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(target))
        return sono_subimages_cuda(images, p, angles, iq, err);
#endif
    job j = {.problem = p, .angles = angles, .iq = iq};
    j.images = images;
    j.terms = calloc(sono_threads_count(target->threads) * (p->n_transmits + p->n_receivers),
                     PIXELS * sizeof *j.terms);
    if (!j.terms)
        return sono_fail_memory(err);
    sono_threads_for(target->threads, sono_count_patches(&p->grid), image_patch, &j);
    free(j.terms);
    return SONO_OK;
}
