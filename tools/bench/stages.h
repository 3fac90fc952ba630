/* The stages that stand at the two ends of a graph while it is timed. */
#ifndef SONO_TOOLS_BENCH_STAGES_H
#define SONO_TOOLS_BENCH_STAGES_H

#include "pipeline/stage.h"

enum { MOST_LATENCIES = 1 << 16 };

/* The graph's context. */
typedef struct {
    /* The stage "memory" plays these frames in a loop, and "collect" fills them. */
    sono_format format;
    void *frames;
    size_t n_frames;
    bool live;

    /* If set, frame n's last transmit is sent at its timestamp, and the others evenly before. */
    double rate_hz;

    /* The "meter" sinks set these to the figures of the slowest sink. They count from warm_s on. */
    _Atomic double warm_s;
    double frames_per_s; /* of the source */
    bool has_ensembles;
    double latency_p50_s, latency_p99_s;

    /* If set, a meter copies the first image that it gets here. */
    float *image;
    float image_level;
    uint64_t image_sequence;
} bench_feed;

/* memory, collect, meter and pass, and then every ordinary type. */
const sono_catalog *bench_catalog(void);

/* Sleeps and then spins, because sleeping alone would return late. */
void bench_wait_until(double time_s);

#endif
