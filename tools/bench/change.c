/* A live change of layers, from the request until the next frame can use it, while frames flow. */
#include <stdlib.h>

#include "base/list.h"
#include "base/os/clock.h"
#include "tools/bench/bench.h"
#include "tools/bench/graph.h"
#include "tools/bench/spot_check.h"

enum { MOST_CHANGES = 64 };

static sono_status time_change(double *ms, sono_graph *graph, const workload *w, size_t step,
                               sono_error *err)
{
    cJSON *change = cJSON_CreateObject();
    cJSON_AddItemToObject(change, "das.layers", workload_layers(w, step));
    double begin_s = sono_now_s();
    sono_status status = sono_graph_set(graph, change, err);
    *ms = 1e3 * (sono_now_s() - begin_s);
    cJSON_Delete(change);
    return status;
}

static sono_status time_changes(cJSON *row, sono_graph *graph, const workload *w, double seconds,
                                sono_error *err)
{
    const double pause_s = 0.033; /* so that each change replaces tables that were in use */
    double ms[MOST_CHANGES], end_s = sono_now_s() + seconds;
    size_t n = 0;
    do {
        sono_graph_wait(graph, n ? pause_s : 5 * pause_s);
        SONO_TRY(time_change(&ms[n], graph, w, n + 1, err));
    } while (++n < MOST_CHANGES && sono_now_s() < end_s);
    cJSON_AddNumberToObject(row, "n_changes", (double)n);
    cJSON_AddNumberToObject(row, "first_change_ms", ms[0]);
    sono_sort_doubles(ms, n);
    cJSON_AddNumberToObject(row, "change_ms", ms[n / 2]);
    cJSON_AddNumberToObject(row, "slowest_change_ms", ms[n - 1]);
    return SONO_OK;
}

static sono_status measure(cJSON *row, bench_feed *feed, const config *c, const workload *w,
                           const arguments *args, sono_error *err)
{
    sono_graph_options options = session_options(c, args);
    options.catalog = bench_catalog();
    options.context = feed;
    options.warn = NULL;
    options.controlled = true;
    sono_graph *graph;
    bool failed = session_plan(&graph, c, &options, err) || sono_graph_start(graph, err) ||
                  time_changes(row, graph, w, args->seconds ? args->seconds : 2, err);
    if (!failed) {
        sono_graph_stop(graph);
        failed = sono_graph_finish(graph, err);
    }
    sono_graph_destroy(&graph);
    return failed ? err->status : SONO_OK;
}

sono_status bench_change(cJSON *results, const workload *w, const arguments *args,
                         const sono_target *target, sono_error *err)
{
    spot_check check;
    const double usual_rate_hz = sono_target_is_gpu(target) ? 100 : 1;
    bench_feed feed = {
        .n_frames = 1, .live = true, .rate_hz = args->rate_hz ? args->rate_hz : usual_rate_hz};
    config c = {0};
    cJSON *row = bench_add_row(results, w->name, target);
    cJSON_AddNumberToObject(row, "at_frames_per_s", feed.rate_hz);
    sono_status status = spot_check_create(&check, w, true, err);
    if (status == SONO_OK) {
        feed.format = check.input;
        feed.frames = calloc(1, sono_format_bytes(&feed.format));
        c.json = bench_stream_config(w, &check, NULL);
        status =
            feed.frames && c.json ? config_apply_sets(c.json, args, err) : sono_fail_memory(err);
    }
    if (status == SONO_OK) {
        workload_fill(feed.frames, &feed.format, 1, target->threads);
        status = measure(row, &feed, &c, w, args, err);
    }
    if (status != SONO_OK)
        cJSON_Delete(cJSON_DetachItemViaPointer(results, row));
    cJSON_Delete(c.json);
    free(feed.frames);
    spot_check_destroy(&check);
    return status;
}
