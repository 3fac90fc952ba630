#include "tools/bench/producer.h"

#include <string.h>

#include "base/os/clock.h"
#include "producer/sonopipe_producer.h"

static bool send_frame(sono_producer *producer, const bench_feed *feed, uint64_t sequence)
{
    size_t n_transmits = feed->format.n_transmits;
    double begin_s = sono_now_s(), period_s = feed->rate_hz ? 1 / feed->rate_hz : 0;
    void *frame;
    if (sono_producer_begin(producer, &frame, sequence, begin_s + period_s) != SONO_PRODUCER_OK)
        return false;
    for (size_t n = 1; period_s && n <= n_transmits; n++) {
        bench_wait_until(begin_s + period_s * (double)n / (double)n_transmits);
        if (n < n_transmits && sono_producer_publish(producer, n) != SONO_PRODUCER_OK)
            return false;
    }
    return sono_producer_publish(producer, n_transmits) == SONO_PRODUCER_OK;
}

typedef struct {
    const char *endpoint;
    const bench_feed *feed;
    sono_producer *producer;
} feeder;

static bool fill_slots(void *context)
{
    feeder *f = context;
    const bench_feed *feed = f->feed;
    size_t frame_bytes = sono_format_bytes(&feed->format);
    sono_producer_options options = {.endpoint = f->endpoint,
                                     .n_transmits = feed->format.n_transmits,
                                     .transmit_bytes = frame_bytes / feed->format.n_transmits,
                                     .timeout_s = 60};
    if (sono_producer_open(&f->producer, &options) != SONO_PRODUCER_OK)
        return false;
    void *slot;
    for (size_t i = 0; (slot = sono_producer_slot(f->producer, i)); i++)
        memcpy(slot, (char *)feed->frames + i % feed->n_frames * frame_bytes, frame_bytes);
    return true;
}

/* It ends when the pipeline does. */
static void send_frames(void *context)
{
    const feeder *f = context;
    for (uint64_t sequence = 0; send_frame(f->producer, f->feed, sequence); sequence++)
        continue;
}

sono_status bench_producer_start(bench_producer *out, const char *endpoint, const bench_feed *feed,
                                 sono_error *err)
{
    feeder f = {endpoint, feed, NULL};
    return sono_background_start(&out->process, fill_slots, send_frames, &f)
               ? SONO_OK
               : sono_fail(err, SONO_ERR_IO, "--shm", "the producer did not start");
}

void bench_producer_stop(bench_producer *producer) { sono_background_stop(&producer->process); }
