/* Kernels that go value by value. Arrays are in the target's space and need only their type's own
 * alignment. On a CPU a call returns when it is done; on a GPU it is queued on the stream. None
 * allocates. Inputs reach 1e30 and are right down to 1e-30: no square may overflow or vanish. */
#ifndef SONO_KERNELS_PIXELS_PIXELS_H
#define SONO_KERNELS_PIXELS_PIXELS_H

#include "base/dtype.h"
#include "base/target.h"

SONO_BEGIN_C

/* n values of any dtype to complex64; real ones get a zero imaginary part. */
sono_status sono_to_complex(float *out, const void *in, sono_dtype dtype, size_t n,
                            const sono_target *target, sono_stream stream, sono_error *err);

/* out[trace][i] = in[trace][i] * phasors[i], from any complex dtype to complex64. */
sono_status sono_mix(float *out, const void *in, sono_dtype dtype, const float *phasors,
                     size_t n_traces, size_t n, const sono_target *target, sono_stream stream,
                     sono_error *err);

/* The real parts of n complex64 values. */
sono_status sono_real_part(float *out, const float *in, size_t n, const sono_target *target,
                           sono_stream stream, sono_error *err);

/* out[image][i] = in[image][places[i]] for i below n, from complex64 images of n_in pixels. With
 * SONO_F32, out gets the real parts. */
sono_status sono_pick(float *out, sono_dtype dtype, const float *in, const uint32_t *places,
                      size_t n_images, size_t n, size_t n_in, const sono_target *target,
                      sono_stream stream, sono_error *err);

/* |in| for n values of SONO_C64 or SONO_F32. */
sono_status sono_magnitude(float *out, const float *in, sono_dtype dtype, size_t n,
                           const sono_target *target, sono_stream stream, sono_error *err);

/* out[frame][pixel] = the sum over transmits, in order, of in[frame][transmit][pixel], which is
 * SONO_C64 or SONO_F32. With `incoherent` magnitudes are summed, and out is float32. */
sono_status sono_sum_transmits(float *out, const float *in, sono_dtype dtype, bool incoherent,
                               size_t n_frames, size_t n_transmits, size_t n_pixels,
                               const sono_target *target, sono_stream stream, sono_error *err);

/* peaks[frame] = the largest |in[frame][i]|, for SONO_C64 or SONO_F32. */
sono_status sono_peaks(float *peaks, const float *in, sono_dtype dtype, size_t n_frames, size_t n,
                       const sono_target *target, sono_stream stream, sono_error *err);

/* out[i] = *value, which is in the target's space too and outside out. */
sono_status sono_repeat(float *out, const float *value, size_t n, const sono_target *target,
                        sono_stream stream, sono_error *err);

/* out[frame][i] = 20 log10(|in[frame][i]| / levels[frame]), held within -range_db..0, for SONO_C64
 * or SONO_F32; of a power, 10 log10. A zero input gives -range_db whatever the level. */
sono_status sono_decibels(float *out, const float *in, sono_dtype dtype, bool is_power,
                          const float *levels, float range_db, size_t n_frames, size_t n,
                          const sono_target *target, sono_stream stream, sono_error *err);

/* What sono_scan found in host samples. */
typedef struct {
    size_t first_bad; /* index of the first NaN, infinity or value beyond SONO_MAX_SAMPLE; else n */
    bool silent;      /* every value is 0, or too small for float32 */
} sono_scan_result;

/* Sums of many values of this size still fit float32. */
#define SONO_MAX_SAMPLE 1e30

/* Looks through n values of any dtype on the host. Integers cannot be bad, so for them it stops at
 * the first one that is not 0. */
sono_scan_result sono_scan(const void *in, sono_dtype dtype, size_t n, sono_threads *threads);

/* The float64 references, on the host. sono_real_part, sono_pick and sono_repeat only copy, and
 * have none. */
void sono_to_complex_ref(double *out, const void *in, sono_dtype dtype, size_t n);
void sono_mix_ref(double *out, const void *in, sono_dtype dtype, const float *phasors,
                  size_t n_traces, size_t n);
void sono_magnitude_ref(double *out, const void *in, sono_dtype dtype, size_t n);
void sono_sum_transmits_ref(double *out, const void *in, sono_dtype dtype, bool incoherent,
                            size_t n_frames, size_t n_transmits, size_t n_pixels);
void sono_peaks_ref(double *peaks, const void *in, sono_dtype dtype, size_t n_frames, size_t n);
void sono_decibels_ref(double *out, const void *in, sono_dtype dtype, bool is_power,
                       const double *levels, double range_db, size_t n_frames, size_t n);

SONO_END_C

#endif
