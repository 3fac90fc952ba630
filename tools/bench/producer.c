#include "tools/bench/producer.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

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

/* It ends when the pipeline does. */
static _Noreturn void produce(const char *endpoint, const bench_feed *feed, int ready_fd)
{
    size_t frame_bytes = sono_format_bytes(&feed->format);
    sono_producer_options options = {.endpoint = endpoint,
                                     .n_transmits = feed->format.n_transmits,
                                     .transmit_bytes = frame_bytes / feed->format.n_transmits,
                                     .timeout_s = 60};
    sono_producer *producer;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (sono_producer_open(&producer, &options) != SONO_PRODUCER_OK)
        _exit(1);
    void *slot;
    for (size_t i = 0; (slot = sono_producer_slot(producer, i)); i++)
        memcpy(slot, (char *)feed->frames + i % feed->n_frames * frame_bytes, frame_bytes);
    if (write(ready_fd, "", 1) != 1)
        _exit(1);
    for (uint64_t sequence = 0; send_frame(producer, feed, sequence); sequence++)
        continue;
    _exit(0);
}

sono_status bench_producer_start(bench_producer *out, const char *endpoint, const bench_feed *feed,
                                 sono_error *err)
{
    int ready[2];
    if (pipe(ready) != 0)
        return sono_fail_errno(err, errno, "--shm", endpoint);
    out->process = fork();
    if (out->process == 0)
        produce(endpoint, feed, ready[1]);
    close(ready[1]);
    char byte;
    bool started = read(ready[0], &byte, 1) == 1;
    close(ready[0]);
    if (started)
        return SONO_OK;
    bench_producer_stop(out);
    return sono_fail(err, SONO_ERR_IO, "--shm", "the producer did not start");
}

void bench_producer_stop(bench_producer *producer)
{
    if (producer->process > 0) {
        kill(producer->process, SIGKILL);
        waitpid(producer->process, NULL, 0);
    }
    producer->process = 0;
}
