#include "tools/bench/stopwatch.h"

#include <stdlib.h>

#include "base/list.h"
#include "base/os/clock.h"

struct stopwatch {
    sono_event begin, end, link;
    size_t n_streams; /* 0 on a CPU */
    sono_stream streams[];
};

sono_status stopwatch_create(stopwatch **out, const sono_target *target, size_t n_streams,
                             sono_error *err)
{
    stopwatch *w = *out = calloc(1, sizeof *w + n_streams * sizeof(sono_stream));
    if (!w)
        return sono_fail_memory(err);
    if (!sono_target_is_gpu(target))
        return SONO_OK;
    for (; w->n_streams < n_streams; w->n_streams++)
        SONO_TRY(sono_stream_create(&w->streams[w->n_streams], err));
    SONO_TRY(sono_event_create(&w->begin, SONO_EVENT_TIMED, err));
    SONO_TRY(sono_event_create(&w->end, SONO_EVENT_TIMED, err));
    return sono_event_create(&w->link, 0, err);
}

void stopwatch_destroy(stopwatch **watch)
{
    stopwatch *w = *watch;
    if (!w)
        return;
    for (size_t i = 0; i < w->n_streams; i++)
        sono_stream_destroy(w->streams[i]);
    sono_event_destroy(w->begin);
    sono_event_destroy(w->end);
    sono_event_destroy(w->link);
    free(w);
    *watch = NULL;
}

sono_stream stopwatch_stream(const stopwatch *watch, size_t index)
{
    return watch->n_streams ? watch->streams[index] : NULL;
}

static sono_status order(stopwatch *w, size_t before, size_t after, sono_error *err)
{
    SONO_TRY(sono_event_record(w->link, w->streams[before], err));
    return sono_stream_wait(w->streams[after], w->link, err);
}

sono_status stopwatch_fork(stopwatch *watch, sono_error *err)
{
    for (size_t i = 1; i < watch->n_streams; i++)
        SONO_TRY(order(watch, 0, i, err));
    return SONO_OK;
}

sono_status stopwatch_join(stopwatch *watch, sono_error *err)
{
    for (size_t i = 1; i < watch->n_streams; i++)
        SONO_TRY(order(watch, i, 0, err));
    return SONO_OK;
}

sono_status stopwatch_once(double *seconds, stopwatch *watch, timed_work *work, void *context,
                           sono_error *err)
{
    if (!watch->n_streams) {
        double begin_s = sono_now_s();
        SONO_TRY(work(context, err));
        *seconds = sono_now_s() - begin_s;
        return SONO_OK;
    }
    SONO_TRY(sono_event_record(watch->begin, watch->streams[0], err));
    SONO_TRY(work(context, err));
    SONO_TRY(stopwatch_join(watch, err));
    SONO_TRY(sono_event_record(watch->end, watch->streams[0], err));
    SONO_TRY(sono_event_finish(watch->end, err));
    return sono_event_elapsed(seconds, watch->begin, watch->end, err);
}

double percentile(double *values, size_t n, double share)
{
    sono_sort_doubles(values, n);
    return n ? values[(size_t)ceil(share * (double)n) - 1] : NAN;
}

sono_status stopwatch_median(double *seconds, stopwatch *watch, timed_work *work, void *context,
                             sono_error *err)
{
    enum { N_WARM = 2, N_TIMED = 9 };
    const double budget_s = 2.5;
    double runs[N_WARM + N_TIMED], total_s = 0;
    size_t n = 0;
    for (; n < SONO_COUNT(runs) && total_s < budget_s; total_s += runs[n++])
        SONO_TRY(stopwatch_once(&runs[n], watch, work, context, err));
    size_t n_warm = SONO_MIN((size_t)N_WARM, n / 2);
    *seconds = percentile(runs + n_warm, n - n_warm, 0.5);
    return SONO_OK;
}
