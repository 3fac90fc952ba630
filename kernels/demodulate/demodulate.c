/* Hands demodulation to the target's unit. */
#include "kernels/demodulate/demodulate_unit.h"

#include <stdlib.h>

static const sono_demodulate_unit *const units[SONO_UNIT_CUDA + 1] = {
    [SONO_UNIT_PORTABLE] = &sono_demodulate_portable,
#if SONO_X86
    [SONO_UNIT_AVX2] = &sono_demodulate_avx2,
    [SONO_UNIT_AVX512] = &sono_demodulate_avx512,
#endif
#if SONO_HAVE_CUDA
    [SONO_UNIT_CUDA] = &sono_demodulate_cuda,
#endif
};

struct sono_demodulator {
    const sono_demodulate_unit *unit;
    void *plan;
};

sono_status sono_demodulator_create(sono_demodulator **out, const sono_demodulation *d,
                                    const sono_target *target, sono_error *err)
{
    sono_demodulator *demodulator = calloc(1, sizeof *demodulator);
    if (!demodulator)
        return sono_fail_memory(err);
    demodulator->unit = units[target->unit];
    sono_status status = demodulator->unit->create(&demodulator->plan, d, target, err);
    if (status == SONO_OK)
        *out = demodulator;
    else
        sono_demodulator_destroy(&demodulator);
    return status;
}

void sono_demodulator_destroy(sono_demodulator **demodulator)
{
    if (*demodulator)
        (*demodulator)->unit->destroy((*demodulator)->plan);
    free(*demodulator);
    *demodulator = NULL;
}

sono_status sono_demodulator_run(sono_demodulator *demodulator, float *iq, const void *rf,
                                 size_t n_frames, size_t first_trace, size_t n_traces,
                                 sono_stream stream, sono_error *err)
{
    if (n_frames == 0 || n_traces == 0)
        return SONO_OK;
    sono_demodulate_call call = {iq, rf, n_frames, first_trace, n_traces, stream};
    return demodulator->unit->run(demodulator->plan, &call, err);
}
