/* bandpass: keeps a band of the echo's frequencies, and moves nothing in time. */
#include "kernels/traces/band_filter.h"
#include "stages/channels/traces.h"
#include "stages/list.h"

typedef struct {
    sono_trace_stage traces;
    double low_hz, high_hz, transition_hz;
} bandpass;

static const sono_option options[] = {
    {SONO_OPTION(bandpass, low_hz), .live = true, .def = NAN, .max = 1e11,
     .help = "the lower -6 dB edge, as the echo's frequency, for IQ too; default none"},
    {SONO_OPTION(bandpass, high_hz), .live = true, .def = NAN, .min = 1, .max = 1e11,
     .help = "the upper edge; default none"},
    {SONO_OPTION(bandpass, transition_hz), .live = true, .def = NAN, .min = 1, .max = 1e11,
     .help = "the width of the slope about each edge, from flat to 60 dB down; default half the "
             "band, where there is room\n"
             "If that would take over 513 taps, and more than a trace has samples, the default is "
             "32 times narrower, which costs no more time."},
    {0},
};

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    bandpass *b = state;
    const sono_acquisition *a = in->acquisition;
    sono_band band = {b->low_hz, b->high_hz, b->transition_hz};
    SONO_TRY(sono_trace_stage_configure(stage, &b->traces, in, out, err));
    SONO_TRY(sono_band_filter_create(&b->traces.problem, &band, a, err));
    sono_stage_note(stage, "passes %.4g to %.4g MHz, with slopes of %.3g MHz and %zu taps",
                    1e-6 * fmax(band.low_hz, 0), 1e-6 * band.high_hz, 1e-6 * band.transition_hz,
                    b->traces.problem.n_weights);
    if (a->center_frequency_hz < b->low_hz || a->center_frequency_hz > b->high_hz)
        out->center = SONO_CENTER_REMOVED;
    double zone = floor(2 * a->center_frequency_hz / a->sample_rate_hz);
    if (!sono_dtype_is_complex(in->dtype) && !isnan(zone) &&
        zone != floor((band.low_hz + band.high_hz) / a->sample_rate_hz))
        sono_stage_warn(stage,
                        "the centre frequency is sampled between %.4g and %.4g MHz, and the band "
                        "is not, so its alias there passes too",
                        0.5e-6 * zone * a->sample_rate_hz, 0.5e-6 * (zone + 1) * a->sample_rate_hz);
    return SONO_OK;
}

const sono_stage_class sono_stage_bandpass = {
    .name = "bandpass",
    .help = "Keeps a band of frequencies of RF or IQ, with no lag\n"
            "Leave one edge out for a low-pass or a high-pass. For RF, the band must lie "
            "between two neighbouring multiples of half the sample rate. For IQ, it must lie "
            "within half the sample rate of demodulation_frequency_hz.\n\n"
            "Analytic RF holds the band from 0 to the sample rate, or that about the centre "
            "frequency if this is above half the rate.\n\n"
            "The filter is a zero-phase Kaiser-windowed sinc. With the default transition_hz it "
            "is flat within 0.01 dB, and rejects by 60 dB. It extends each trace with its end "
            "values, or with its mean if it has over 513 taps.\n\n"
            "Filters of over 512 taps, or 256 on IQ, run by FFT, which needs KISS FFT on a CPU "
            "or cuFFT on a GPU. The same holds for matched_filter, deconvolve and hilbert, "
            "while register and spectral_doppler always need an FFT.",
    .state_bytes = sizeof(bandpass),
    .options = options,
    .takes_groups = true,
    .configure = configure,
    SONO_TRACE_STAGE,
};
