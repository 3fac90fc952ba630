/* hilbert: turns every frequency of the echo by a quarter of a period. */
#include "kernels/traces/pulse_filter.h"
#include "stages/channels/traces.h"
#include "stages/list.h"

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    sono_trace_stage *s = state;
    SONO_TRY(sono_trace_stage_configure(stage, s, in, out, err));
    out->is_quadrature = !in->is_quadrature;
    return sono_hilbert_filter_create(&s->problem, in->acquisition, err);
}

const sono_stage_class sono_stage_hilbert = {
    .name = "hilbert",
    .help = "The Hilbert transform of each trace: RF stays real, and a cosine becomes a sine\n"
            "It is the imaginary part of SciPy's hilbert, and multiplies IQ by -j. For an "
            "envelope, use demodulate.",
    .state_bytes = sizeof(sono_trace_stage),
    .takes_groups = true,
    .configure = configure,
    SONO_TRACE_STAGE,
};
