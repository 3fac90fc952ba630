#include "pipeline/node/metrics.h"

#include <math.h>

static const double least_latency_s = 1e-6, bin_ratio = 1.01;

void sono_metrics_count_out(sono_metrics *m, const sono_stamp *stamps, size_t n_frames)
{
    for (size_t f = 0; f < n_frames && !m->expects_gaps; f++) {
        uint64_t sequence = stamps[f].sequence;
        size_t n_gaps = m->n_gaps;
        if (sequence > m->next_sequence && n_gaps < SONO_MAX_GAPS) {
            m->gaps[n_gaps][0] = m->next_sequence;
            m->gaps[n_gaps][1] = sequence - 1;
            m->n_gaps = n_gaps + 1;
        }
        m->next_sequence = sequence + 1;
    }
    m->frames_out += n_frames;
}

void sono_metrics_add_latency(sono_metrics *m, double latency_s, size_t n_frames)
{
    double bin = ceil(log(fmax(latency_s / least_latency_s, 1)) / log(bin_ratio));
    m->latencies[(size_t)fmin(bin, SONO_LATENCY_BINS - 1)] += n_frames;
}

double sono_metrics_latency_s(const sono_metrics *m, double fraction)
{
    uint64_t total = 0, within = 0;
    for (size_t i = 0; i < SONO_LATENCY_BINS; i++)
        total += m->latencies[i];
    for (size_t i = 0; total && i < SONO_LATENCY_BINS; i++) {
        within += m->latencies[i];
        if ((double)within >= fraction * (double)total)
            return least_latency_s * pow(bin_ratio, (double)i);
    }
    return 0;
}

void sono_trace_add(sono_trace *trace, const sono_span *span)
{
    size_t i = trace->spans ? trace->n_spans++ : SONO_MAX_SPANS;
    if (i < SONO_MAX_SPANS)
        trace->spans[i] = *span;
}
