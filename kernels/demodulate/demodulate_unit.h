/* What each unit's demodulator gives to kernels/demodulate/demodulate.c. */
#ifndef SONO_KERNELS_DEMODULATE_DEMODULATE_UNIT_H
#define SONO_KERNELS_DEMODULATE_DEMODULATE_UNIT_H

#include "kernels/demodulate/demodulate.h"

SONO_BEGIN_C

/* The arguments of sono_demodulator_run; no count is 0. */
typedef struct {
    float *iq;
    const void *rf;
    size_t n_frames, first_trace, n_traces;
    sono_stream stream;
} sono_demodulate_call;

/* The place, counted in traces from the start of frame 0, of the call's i-th trace. */
SONO_INLINE size_t sono_demodulate_row(const sono_demodulate_call *call, size_t traces_per_frame,
                                       size_t i)
{
    return i / call->n_traces * traces_per_frame + call->first_trace + i % call->n_traces;
}

typedef struct {
    /* A failed create may leave *plan set, for destroy. */
    sono_status (*create)(void **plan, const sono_demodulation *d, const sono_target *target,
                          sono_error *err);
    sono_status (*run)(const void *plan, const sono_demodulate_call *call, sono_error *err);
    void (*destroy)(void *plan); /* takes NULL */
} sono_demodulate_unit;

extern const sono_demodulate_unit sono_demodulate_portable, sono_demodulate_avx2,
    sono_demodulate_avx512, sono_demodulate_cuda;

SONO_END_C

#endif
