/* Kernels along slow time. An ensemble is complex64 x[frame][pixel], in the target's space and
 * aligned as that type is. On a CPU a call returns when it is done; on a GPU it is queued on the
 * stream. A pixel with a value that is not finite comes out so, and spoils no other. */
#ifndef SONO_KERNELS_FLOW_FLOW_H
#define SONO_KERNELS_FLOW_FLOW_H

#include "base/dtype.h"
#include "base/target.h"
#include "kernels/flow/components.h"

SONO_BEGIN_C

/* out[pixel] = the mean over frames of |x|^2. */
sono_status sono_power_doppler(float *out, const float *in, size_t n_frames, size_t n_pixels,
                               const sono_target *target, sono_stream stream, sono_error *err);

/* out[pixel] = nyquist / pi * the angle of the sum of x[f + 1] conj(x[f]), or 0 if that sum is.
 * Unless `levels` is NULL it is scratch for n_pixels + 1 floats, and a pixel whose power is more
 * than range_db under the strongest pixel's gets 0. So does one where the size of that sum is under
 * least_coherence times the sum of |x[f]|^2. */
typedef struct {
    size_t n_frames, n_pixels;
    double nyquist, range_db, least_coherence;
} sono_velocity;

sono_status sono_color_doppler(float *out, float *levels, const float *in, const sono_velocity *v,
                               const sono_target *target, sono_stream stream, sono_error *err);

/* A clutter filter takes from each pixel's frames their part along n_removed orthonormal vectors u:
 * y = x - sum of u (u^H x). */
typedef enum {
    SONO_CLUTTER_SVD,        /* the eigenvectors of x x^H with the largest eigenvalues */
    SONO_CLUTTER_POLYNOMIAL, /* the polynomials of degree under n_removed */
    SONO_CLUTTER_HIGHPASS,   /* the span of tones that are evenly spaced over a band around 0 Hz */
    SONO_CLUTTER_FULL_SVD,   /* the same as SVD, but never by a GPU's truncated solver */
    SONO_CLUTTER_AUTO_SVD,   /* those that sono_count_tissue finds, and at most n_removed */
} sono_clutter_method;

typedef struct {
    sono_clutter_method method;
    size_t n_frames, n_pixels, n_removed; /* n_removed < n_frames */
    bool gives_power;                     /* the output is sono_power_doppler's of y */
} sono_clutter;

SONO_INLINE bool sono_clutter_is_svd(const sono_clutter *c)
{
    return c->method != SONO_CLUTTER_POLYNOMIAL && c->method != SONO_CLUTTER_HIGHPASS;
}

/* A high-pass filter's band is this many Fourier bins narrower than its count of tones, which makes
 * it 80 dB deep or more. With no more tones than this, it is the polynomial filter. */
enum { SONO_HIGHPASS_SKIRTS = 8 };

/* The n_removed of a high-pass filter that is 3 dB down near this many cycles a frame. */
size_t sono_highpass_count(size_t n_frames, double cutoff_cycles);

/* The size of the truncated solver's block, or 0 if the filter does not use that solver. */
size_t sono_clutter_block(const sono_clutter *c, const sono_target *target);

typedef struct sono_clutter_filter sono_clutter_filter;

/* Fails if the problem needs a library that this machine lacks. */
sono_status sono_clutter_check(const sono_clutter *c, const sono_target *target, sono_error *err);

/* About what create allocates in the target's space. */
size_t sono_clutter_bytes(const sono_clutter *c, const sono_target *target);

/* The target outlives the filter. Destroy it after a failure too. */
sono_status sono_clutter_filter_create(sono_clutter_filter **out, const sono_clutter *c,
                                       const sono_target *target, sono_error *err);
void sono_clutter_filter_destroy(sono_clutter_filter **filter);

/* One ensemble. Calls share scratch memory, so they must not overlap. With SVD on a GPU, the
 * calling thread waits for the stream. */
sono_status sono_clutter_filter_run(sono_clutter_filter *filter, float *out, const float *in,
                                    sono_stream stream, sono_error *err);

/* How many vectors the last call removed. */
size_t sono_clutter_filter_count(const sono_clutter_filter *filter);

/* ---- The float64 references, on the host, from any complex dtype ---- */

typedef struct {
    const void *data;
    sono_dtype dtype;
    size_t n_frames, n_pixels;
} sono_ensemble_view;

double sono_power_doppler_ref(const sono_ensemble_view *x, size_t pixel);
double sono_doppler_angle_ref(const sono_ensemble_view *x, size_t pixel);

/* What sono_color_doppler gives, with the strongest pixel found once for all of them. */
typedef struct {
    sono_ensemble_view x;
    double nyquist, least_power, least_coherence;
} sono_exact_velocity;

sono_exact_velocity sono_exact_velocity_of(sono_ensemble_view x, const sono_velocity *v);
double sono_velocity_ref(const sono_exact_velocity *e, size_t pixel);

/* The vectors u, as complex128 [n_removed][frame], which the caller frees. Only an SVD needs
 * data. */
sono_status sono_clutter_basis_ref(double **out, const sono_clutter *c, const sono_ensemble_view *x,
                                   sono_threads *threads, sono_error *err);

/* An SVD's first n_vectors in the same form, and a list of all its n_frames components. */
sono_status sono_svd_ref(double **out, sono_component *components, size_t n_vectors,
                         const sono_ensemble_view *x, sono_threads *threads, sono_error *err);

/* The spread of the component whose time course is u, in complex128. */
double sono_spread_ref(const double *u, const sono_ensemble_view *x);

/* One pixel's y, as complex128 [frame]. */
void sono_clutter_ref(double *out, const double *basis, size_t n_removed,
                      const sono_ensemble_view *x, size_t pixel);

SONO_END_C

#endif
