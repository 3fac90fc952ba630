/* A tile's values in vectors, for the CPU kernels of one instruction set. The including file
 * defines LANES and EACH_LANE (kernels/das/cpu/das_vector.h). */
#ifndef SONO_KERNELS_ADJOINT_CPU_ADJOINT_PLANES_H
#define SONO_KERNELS_ADJOINT_CPU_ADJOINT_PLANES_H

#include "kernels/adjoint/adjoint_unit.h"
#include "kernels/das/cpu/das_vector.h"

enum {
    VECTORS = SONO_TILE_SLOTS / LANES,
    BUNDLE = 8,           /* legs whose phasors are held at once */
    LONGEST_WINDOW = 512, /* in samples; a longer one is worked on a sample at a time */
};

typedef struct {
    vf real, imaginary;
} vc;

/* A complex number for each slot. */
typedef struct {
    vc at[VECTORS];
} plane;

static inline vc product(vc a, vc b)
{
    return (vc){a.real * b.real - a.imaginary * b.imaginary,
                a.real * b.imaginary + a.imaginary * b.real};
}

static inline vc conjugate(vc a) { return (vc){a.real, -a.imaginary}; }
static inline vc scaled(vc a, vf k) { return (vc){a.real * k, a.imaginary * k}; }

static inline vf row_vector(const float *row, int v) { return ((const vf *)row)[v]; }

static inline vf weights_of(const sono_tile_row *row, int v)
{
    if (row->weights)
        return row_vector(row->weights, v);
    return (vf){0} + 1;
}

/* The square of the phasor of half the angle, which is from Taylor's series. */
static inline vc unit_phasors(const sono_adjoint_tables *t, const sono_tile_row *row, int v)
{
    const float rounder = 0x1.8p23F;
    const vf turns = row->span.turns + (float)t->turns_per_sample * row_vector(row->delays, v);
    const vf x = (float)SONO_PI * (turns - ((turns + rounder) - rounder)), q = x * x;
    vf sine = 1.0F / 362880 - q * (1.0F / 39916800),
       cosine = q * (1.0F / 479001600) - 1.0F / 3628800;
    sine = x * (1 + q * (-1.0F / 6 + q * (1.0F / 120 + q * (-1.0F / 5040 + q * sine))));
    cosine =
        1 + q * (-0.5F + q * (1.0F / 24 + q * (-1.0F / 720 + q * (1.0F / 40320 + q * cosine))));
    return (vc){cosine * cosine - sine * sine, 2 * sine * cosine};
}

static inline vc weighted_phasors(const sono_adjoint_tables *t, const sono_tile_row *row, int v)
{
    return scaled(unit_phasors(t, row, v), weights_of(row, v));
}

/* Where a frame's image starts, in floats. `leg` counts only if images are kept apart. */
static inline size_t image_start(const sono_adjoint_tables *t, size_t frame, size_t leg)
{
    return 2 * t->n_points * (frame * sono_kept_images(t) + (t->kept == SONO_KEPT_NONE ? 0 : leg));
}

static inline void read_image(plane *out, const float *image, const sono_slot *slots)
{
    for (int i = 0; i < SONO_TILE_SLOTS; i++) {
        const ptrdiff_t place = slots[i].place;
        out->at[i / LANES].real[i % LANES] = place < 0 ? 0 : image[2 * place];
        out->at[i / LANES].imaginary[i % LANES] = place < 0 ? 0 : image[2 * place + 1];
    }
}

/* The trace through which two legs reach a tile, and their window in it; -1 if they do not. */
static inline int32_t reached_trace(sono_trace_window *window, const sono_adjoint_tables *t,
                                    size_t pair, const sono_tile_row *a, const sono_tile_row *b)
{
    *window = sono_trace_window_of(a->span, b->span, t->n_taps);
    return a->span.length >= 0 && b->span.length >= 0 &&
                   sono_window_meets_record(*window, t->n_samples)
               ? t->trace_of[pair]
               : -1;
}

/* A tile visits every trace, so few are still in the cache when their turn comes. */
static inline void prefetch_window(const float *trace, sono_trace_window w, size_t n_samples)
{
    enum { LINE_SAMPLES = 8, MOST_SAMPLES = 128 };
    const ptrdiff_t length = SONO_MIN(SONO_MAX(w.length, 2 * LANES) + LINE_SAMPLES, MOST_SAMPLES);
    const ptrdiff_t end = SONO_MIN(w.first + length, (ptrdiff_t)n_samples);
    for (ptrdiff_t n = SONO_MAX(w.first, 0); n < end; n += LINE_SAMPLES)
        __builtin_prefetch(trace + 2 * n);
}

#endif
