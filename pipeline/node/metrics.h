/* What a stage has done so far. Reports read it while the stage runs. */
#ifndef SONO_PIPELINE_NODE_METRICS_H
#define SONO_PIPELINE_NODE_METRICS_H

#include <stdatomic.h>

#include "pipeline/stage.h"

enum { SONO_LATENCY_BINS = 2400, SONO_MAX_GAPS = 1000 };

typedef struct {
    atomic_uint_least64_t frames_out, dropped, busy_ns, disk_free_bytes;
    atomic_uint_least64_t used, unused, windows_dropped; /* by a join or a stage that gathers */
    atomic_uint_least64_t committed;                     /* by a sink that commits later */
    atomic_uint_least64_t tallies[SONO_N_TALLIES];

    bool expects_gaps;
    uint64_t next_sequence;
    uint64_t gaps[SONO_MAX_GAPS][2]; /* the first runs of missing sequence numbers */
    atomic_size_t n_gaps;

    atomic_uint_least64_t latencies[SONO_LATENCY_BINS]; /* each bin is 1% wider than the last */
} sono_metrics;

/* One thread at a time. */
void sono_metrics_count_out(sono_metrics *m, const sono_stamp *stamps, size_t n_frames);

void sono_metrics_add_latency(sono_metrics *m, double latency_s, size_t n_frames);

/* The latency that this fraction of the frames kept within; 0 if there were none. */
double sono_metrics_latency_s(const sono_metrics *m, double fraction);

typedef struct {
    const struct sono_node *stage;
    size_t stream; /* its number, on a GPU */
    uint64_t sequence;
    double begin_s, end_s;
} sono_span;

/* The first spans of a run. */
enum { SONO_MAX_SPANS = 1 << 20 };

typedef struct {
    sono_span *spans; /* NULL if the run is not traced */
    atomic_size_t n_spans;
} sono_trace;

void sono_trace_add(sono_trace *trace, const sono_span *span);

#endif
