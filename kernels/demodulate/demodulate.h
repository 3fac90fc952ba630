/* RF to IQ. With x a trace, held at its end values beyond both ends:
 *
 *   iq[m] = exp(-j (radians_per_sample * m * decimation + phase_rad[trace]))
 *           * sum over k of taps[k] * x[m * decimation + k - n_taps / 2]
 *
 * The taps are a zero-phase band-pass on the positive frequencies with gain 2 and a null at DC, so
 * the sum is the analytic signal, with no lag, and an ADC's offset leaves nothing. */
#ifndef SONO_KERNELS_DEMODULATE_DEMODULATE_H
#define SONO_KERNELS_DEMODULATE_DEMODULATE_H

#include "base/dtype.h"
#include "base/target.h"

SONO_BEGIN_C

typedef struct {
    size_t decimation;
    double radians_per_sample; /* of the carrier, per RF sample */
    double low_hz, high_hz;    /* the band, between its -6 dB edges */
    size_t n_taps;             /* odd */
    double (*taps)[2];
} sono_iq_filter;

/* Works for band-pass sampled RF too. decimation 0 keeps an IQ rate of at least four times the
 * centre frequency where the input has it; bandwidth_hz 0 takes the widest band that the RF and IQ
 * rates allow. Errors name the config's keys. */
sono_status sono_iq_filter_create(sono_iq_filter *out, double sample_rate_hz,
                                  double center_frequency_hz, size_t decimation,
                                  double bandwidth_hz, sono_error *err);
void sono_iq_filter_destroy(sono_iq_filter *filter);

/* A frame is dtype [n_traces][n_samples] in, complex64 [n_traces][n_iq] out. */
typedef struct {
    sono_iq_filter filter;
    sono_dtype dtype; /* real */
    size_t n_traces, n_samples;
    const double *phase_rad; /* [n_traces] */
} sono_demodulation;

SONO_INLINE size_t sono_demodulation_n_iq(const sono_demodulation *d)
{
    return sono_ceil_div(d->n_samples, d->filter.decimation);
}

/* The float64 reference for one frame; iq is [n_traces][n_iq][2]. */
void sono_demodulate_ref(double *iq, const void *rf, const sono_demodulation *d);

/* The same for value `index` of it alone. */
void sono_demodulate_value_ref(double out[2], const void *rf, const sono_demodulation *d,
                               size_t index);

typedef struct sono_demodulator sono_demodulator;

/* d and the target must outlive the demodulator. */
sono_status sono_demodulator_create(sono_demodulator **out, const sono_demodulation *d,
                                    const sono_target *target, sono_error *err);
void sono_demodulator_destroy(sono_demodulator **demodulator);

/* Does traces first_trace onward of each frame; iq and rf point at the start of frame 0, in the
 * target's space. On a GPU the work is queued on the stream, and calls on different streams may
 * overlap. Allocates nothing. */
sono_status sono_demodulator_run(sono_demodulator *demodulator, float *iq, const void *rf,
                                 size_t n_frames, size_t first_trace, size_t n_traces,
                                 sono_stream stream, sono_error *err);

SONO_END_C

#endif
