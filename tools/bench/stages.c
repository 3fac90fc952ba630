#include "tools/bench/stages.h"

#include <string.h>

#include "base/os/clock.h"
#include "library/catalog.h"
#include "tools/bench/stopwatch.h"

void bench_wait_until(double time_s)
{
    const double spin_s = 200e-6;
    sono_sleep_until(time_s - spin_s);
    while (sono_now_s() < time_s)
        continue;
}

typedef struct {
    void *frames;
    size_t n_frames;
    sono_space space;
    size_t port; /* of the source that it stands in for, so that "SOURCE:PORT" still names it */
} memory;

static const sono_option memory_options[] = {{SONO_OPTION(memory, port), .max = 1e9}, {0}};

static sono_status memory_configure(sono_stage *stage, void *state, const sono_format *in,
                                    sono_format *out, sono_error *err)
{
    const bench_feed *feed = sono_stage_context(stage);
    (void)state, (void)in;
    if (sono_stage_has_ports(stage))
        return sono_refuse(err, NULL,
                           "the config takes several of its output ports, and bench plays only one "
                           "from memory; time the whole graph with `sonopipe run --report`");
    if (sono_format_holds(&feed->format, SONO_DECIBELS))
        return sono_refuse(err, NULL,
                           "its frames are in decibels already, so there is nothing to time");
    *out = feed->format;
    sono_stage_describe_source(
        stage, &(sono_source_traits){.n_frames = SIZE_MAX, .live = feed->live, .lends = true});
    return SONO_OK;
}

/* Whole batches, in the space that the graph reads from. */
static sono_status memory_start(sono_stage *stage, void *state, sono_error *err)
{
    const bench_feed *feed = sono_stage_context(stage);
    const sono_plan *plan = sono_stage_plan(stage);
    size_t bytes = sono_format_bytes(&feed->format);
    memory *m = state;
    m->n_frames = sono_round_up(feed->n_frames, plan->batch_frames);
    m->space = plan->out_space;
    SONO_TRY(sono_memory_create(&m->frames, m->space, m->n_frames * bytes, err));
    for (size_t f = 0; f < m->n_frames; f++)
        sono_threads_copy(sono_stage_threads(stage), (char *)m->frames + f * bytes,
                          (char *)feed->frames + f % feed->n_frames * bytes, bytes);
    return SONO_OK;
}

static sono_status send_evenly(sono_stage *stage, double begin_s, double end_s, size_t n_transmits,
                               sono_error *err)
{
    size_t group = sono_stage_plan(stage)->group_transmits;
    for (size_t n = 0; n < n_transmits;) {
        n = SONO_MIN(n + group, n_transmits);
        bench_wait_until(begin_s + (end_s - begin_s) * (double)n / (double)n_transmits);
        SONO_TRY(sono_stage_send(stage, n, err));
    }
    return SONO_OK;
}

static sono_status memory_produce(sono_stage *stage, void *state, sono_error *err)
{
    const bench_feed *feed = sono_stage_context(stage);
    const memory *m = state;
    uint64_t sequence = 0;
    for (sono_frames *frames;
         !sono_stage_is_stopping(stage) && (frames = sono_stage_take(stage));) {
        double begin_s = sono_now_s(), end_s = begin_s + (feed->rate_hz ? 1 / feed->rate_hz : 0);
        if (feed->rate_hz)
            frames->n_frames = 1;
        frames->data =
            (char *)m->frames + sequence % m->n_frames * sono_format_bytes(&feed->format);
        for (size_t f = 0; f < frames->n_frames; f++)
            frames->stamps[f] = (sono_stamp){
                .sequence = sequence++, .timestamp_s = end_s, .clock = SONO_CLOCK_ARRIVAL};
        size_t n_transmits = feed->format.n_transmits;
        SONO_TRY(feed->rate_hz ? send_evenly(stage, begin_s, end_s, n_transmits, err)
                               : sono_stage_send(stage, n_transmits, err));
    }
    return SONO_OK;
}

static void memory_reclaim(void *state, const sono_frames *frames) { (void)state, (void)frames; }

static void memory_release(void *state)
{
    const memory *m = state;
    sono_memory_destroy(m->frames, m->space);
}

static sono_status take_any(sono_stage *stage, void *state, const sono_format *in, sono_format *out,
                            sono_error *err)
{
    (void)stage, (void)state, (void)in, (void)out, (void)err;
    return SONO_OK;
}

static sono_status pass(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    (void)stage, (void)state, (void)err;
    memcpy(work->out.data, work->in.data, work->in.n_frames * sono_format_bytes(work->in.format));
    return SONO_OK;
}

static sono_status collect(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    bench_feed *feed = sono_stage_context(stage);
    size_t bytes = sono_format_bytes(work->in.format);
    (void)state, (void)err;
    memcpy((char *)feed->frames + feed->n_frames * bytes, work->in.data, work->in.n_frames * bytes);
    feed->n_frames += work->in.n_frames;
    return SONO_OK;
}

typedef struct {
    size_t n_calls, n_counted, n_latencies;
    double first_s, last_s;
    uint64_t last_sequence;
    double latencies_s[MOST_LATENCIES];
} meter;

/* The first frames meet cold caches and kernels that are not yet loaded. So the count starts after
 * the first frame, and starts again after the first frame past warm_s if more follow. */
static sono_status meter_process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    bench_feed *feed = sono_stage_context(stage);
    const sono_frames *in = &work->in;
    meter *m = state;
    double now_s = sono_now_s();
    (void)err;
    if (!m->n_calls && feed->image) {
        memcpy(feed->image, in->data, sono_format_bytes(in->format));
        feed->image_level = sono_frames_levels(in)[0];
        feed->image_sequence = in->stamps[0].sequence;
    }
    if (m->n_calls < 2 || m->first_s < feed->warm_s) {
        m->first_s = m->n_calls ? m->last_s : now_s;
        m->n_counted = m->n_latencies = 0;
    }
    uint64_t sequence = in->stamps[in->n_frames - 1].sequence;
    if (m->n_calls++)
        m->n_counted += sono_stage_is_sparse(stage) ? sequence - m->last_sequence : in->n_frames;
    m->last_sequence = sequence;
    m->last_s = now_s;
    for (size_t f = 0; f < in->n_frames && m->n_latencies < MOST_LATENCIES; f++)
        m->latencies_s[m->n_latencies++] = now_s - in->stamps[f].timestamp_s;
    return SONO_OK;
}

static sono_status meter_finish(sono_stage *stage, void *state, sono_error *err)
{
    bench_feed *feed = sono_stage_context(stage);
    meter *m = state;
    if (!m->n_counted && !feed->rate_hz)
        return sono_refuse(
            err, "--seconds", "too short for two frames, batches or ensembles to come through%s",
            sono_stage_is_sparse(stage) ? "; a stage that emits only at the end cannot be timed"
                                        : "");
    size_t n = m->n_latencies;
    feed->has_ensembles |= sono_stage_is_sparse(stage);
    feed->frames_per_s = fmin(feed->frames_per_s, (double)m->n_counted / (m->last_s - m->first_s));
    feed->latency_p50_s = fmax(feed->latency_p50_s, percentile(m->latencies_s, n, 0.5));
    feed->latency_p99_s = fmax(feed->latency_p99_s, percentile(m->latencies_s, n, 0.99));
    return SONO_OK;
}

static const sono_stage_class memory_class = {
    .name = "memory",
    .state_bytes = sizeof(memory),
    .options = memory_options,
    .port_key = "port",
    .role = SONO_SOURCE,
    .configure = memory_configure,
    .start = memory_start,
    .produce = memory_produce,
    .reclaim = memory_reclaim,
    .release = memory_release,
};
static const sono_stage_class meter_class = {
    .name = "meter",
    .state_bytes = sizeof(meter),
    .role = SONO_SINK,
    .configure = take_any,
    .process = meter_process,
    .finish = meter_finish,
};
static const sono_stage_class collect_class = {
    .name = "collect", .role = SONO_SINK, .configure = take_any, .process = collect};
static const sono_stage_class pass_class = {.name = "pass", .configure = take_any, .process = pass};

static const sono_stage_class *const classes[] = {&memory_class, &meter_class, &collect_class,
                                                  &pass_class, NULL};
const sono_catalog *bench_catalog(void)
{
    static sono_catalog catalog = {.classes = classes};
    catalog.more = sono_library_catalog();
    return &catalog;
}
