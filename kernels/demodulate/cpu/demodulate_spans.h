/* Demodulation of a piece of one trace on the calling thread, for a CPU kernel that uses the IQ
 * while it is still in the cache. */
#ifndef SONO_KERNELS_DEMODULATE_CPU_DEMODULATE_SPANS_H
#define SONO_KERNELS_DEMODULATE_CPU_DEMODULATE_SPANS_H

#include "kernels/demodulate/demodulate.h"

enum { SONO_SPAN_SAMPLES = 512 };

typedef struct {
    size_t (*bytes)(const sono_demodulation *d);

    /* Fills a plan of that many bytes, which is aligned to 64. With may_round_taps, int16 RF may be
     * filtered in integers. Their error is the same linear map in every frame, and is under -80 dB
     * for white noise. */
    void (*prepare)(void *plan, const sono_demodulation *d, bool may_round_taps);

    /* Makes n values of a trace's IQ, from `first` on. n is at most SONO_SPAN_SAMPLES, and `iq` has
     * room for that many, any of which may be overwritten. */
    void (*make)(float *iq, const void *plan, const void *frame, size_t trace, size_t first,
                 size_t n);
} sono_span_demodulator;

extern const sono_span_demodulator sono_demodulate_spans_portable, sono_demodulate_spans_avx2,
    sono_demodulate_spans_avx512;

#endif
