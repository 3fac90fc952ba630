/* Where the power of channel data lies. */
#ifndef SONO_KERNELS_TRACES_REF_SPECTRUM_H
#define SONO_KERNELS_TRACES_REF_SPECTRUM_H

#include "base/threads.h"
#include "model/format.h"

/* Frequencies are those of the sound: of all that alias alike, the ones in the centre frequency's
 * Nyquist zone for RF, and nearest to it for IQ. They are NAN if the traces are silent or too
 * short. */
typedef struct {
    double peak_hz;
    double low_hz,
        high_hz; /* the outermost within 6 dB of the peak: echoes notch what is between */
} sono_spectrum;

/* From a sample of the traces of one frame, whose acquisition has a centre frequency. */
sono_status sono_spectrum_measure(sono_spectrum *out, const void *frame, const sono_format *format,
                                  sono_threads *threads, sono_error *err);

#endif
