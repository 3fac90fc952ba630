#include "tools/bench/graph.h"

#include "analysis/verify/verify.h"
#include "base/os/clock.h"
#include "base/os/process.h"
#include "tools/bench/producer.h"
#include "tools/bench/stopwatch.h"
#include "tools/cli/commands.h"

const char *bench_name_ring(char name[BENCH_ENDPOINT_BYTES], const arguments *args)
{
    snprintf(name, BENCH_ENDPOINT_BYTES, "shm://bench-%d", (int)sono_process_id());
    return args->shm ? name : NULL;
}

void bench_describe_ring(cJSON *stage, const sono_format *input, const char *endpoint)
{
    cJSON *description = sono_format_describe(input);
    static const char *const keys[] = {"dtype", "shape", "acquisition"};
    for (size_t i = 0; i < SONO_COUNT(keys); i++)
        cJSON_AddItemToObject(stage, keys[i], cJSON_DetachItemFromObject(description, keys[i]));
    cJSON_Delete(description);
    cJSON_AddStringToObject(stage, "endpoint", endpoint);
}

static sono_status run_for(sono_graph *graph, bench_feed *feed, const char *endpoint,
                           double seconds, sono_error *err)
{
    const double warm_share = 0.2;
    bench_producer producer = {0};
    feed->warm_s = INFINITY;
    feed->frames_per_s = feed->latency_p50_s = feed->latency_p99_s = NAN;
    SONO_TRY(sono_graph_start(graph, err));
    if (endpoint)
        SONO_TRY(bench_producer_start(&producer, endpoint, feed, err));
    feed->warm_s = sono_now_s() + warm_share * seconds;
    sono_graph_wait(graph, seconds);
    sono_graph_stop(graph);
    sono_status status = sono_graph_finish(graph, err);
    bench_producer_stop(&producer);
    return status;
}

sono_status bench_graph_run(cJSON **report, bench_feed *feed, const config *c, const char *endpoint,
                            const arguments *args, sono_error *err)
{
    sono_graph_options options = session_options(c, args);
    options.catalog = bench_catalog();
    options.context = feed;
    options.trace &= !feed->rate_hz;
    /* Warnings are silenced for a workload, whose noise on a coarse grid would cause some, and for
     * the second planning of a user's graph. */
    if (!c->file || feed->rate_hz)
        options.warn = NULL;
    sono_graph *graph;
    sono_status status = session_plan(&graph, c, &options, err);
    if (status == SONO_OK && options.trace)
        status = session_check_logs(graph, args, err);
    if (status == SONO_OK)
        status = run_for(graph, feed, endpoint, args->seconds ? args->seconds : 2, err);
    if (status == SONO_OK && options.trace)
        status = session_write_logs(graph, args, err);
    *report = status == SONO_OK ? sono_graph_report(graph) : NULL;
    sono_graph_destroy(&graph);
    return status;
}

typedef struct {
    void *host, *device;
    size_t bytes;
    stopwatch *watch;
} copy;

enum { N_COPIES = 4 };

static sono_status copy_up(void *context, sono_error *err)
{
    const copy *c = context;
    for (size_t i = 0; i < N_COPIES; i++)
        SONO_TRY(sono_gpu_copy(c->device, c->host, c->bytes, stopwatch_stream(c->watch, 0), err));
    return SONO_OK;
}

static sono_status time_copy(double *seconds, copy *c, const sono_target *target, sono_error *err)
{
    SONO_TRY(sono_memory_create(&c->host, SONO_PINNED, c->bytes, err));
    SONO_TRY(sono_memory_create(&c->device, SONO_DEVICE, c->bytes, err));
    SONO_TRY(stopwatch_create(&c->watch, target, 1, err));
    return stopwatch_median(seconds, c->watch, copy_up, c, err);
}

/* Large enough to run at the bus's full rate, whatever the size of a frame. Raises *bytes_per_s. */
static sono_status time_pinned_copy(double *bytes_per_s, const sono_target *target, sono_error *err)
{
    if (!sono_target_is_gpu(target))
        return SONO_OK;
    copy c = {.bytes = (size_t)128 << 20};
    double seconds = NAN;
    sono_status status = time_copy(&seconds, &c, target, err);
    stopwatch_destroy(&c.watch);
    sono_memory_destroy(c.host, SONO_PINNED);
    sono_memory_destroy(c.device, SONO_DEVICE);
    *bytes_per_s = fmax(*bytes_per_s, N_COPIES * (double)c.bytes / seconds);
    return status;
}

static void add_stage_times(cJSON *row, const cJSON *report)
{
    static const char *const lists[] = {"stages", "added_stages"};
    cJSON *stages = cJSON_AddArrayToObject(row, "stages");
    const cJSON *busiest = NULL;
    for (size_t i = 0; i < SONO_COUNT(lists); i++)
        for (const cJSON *from = sono_json_get(report, lists[i])->child; from; from = from->next) {
            if (sono_json_get(from, "idle"))
                continue;
            cJSON *to = cJSON_Duplicate(from, true);
            cJSON_AddItemToArray(stages, to);
            cJSON_AddNumberToObject(to, "ms_per_frame",
                                    1e3 * json_number(from, "busy_s") /
                                        fmax(1, json_number(from, "frames_out")));
            if (!busiest || json_number(from, "busy_s") > json_number(busiest, "busy_s"))
                busiest = from;
        }
    cJSON_AddItemToObject(row, "limited_by",
                          cJSON_Duplicate(sono_json_get(busiest, "name"), false));
}

sono_status bench_graph(cJSON *row, bench_feed *feed, const config *c, const char *endpoint,
                        const arguments *args, const sono_target *target, sono_error *err)
{
    /* A copy is timed before the run and after it. The faster one counts, since other processes may
     * be using the bus. */
    double copy_rate = NAN;
    cJSON *report;
    SONO_TRY(time_pinned_copy(&copy_rate, target, err));
    SONO_TRY(bench_graph_run(&report, feed, c, endpoint, args, err));
    if (!report)
        return sono_fail_memory(err);
    cJSON_AddNumberToObject(row, "frames_per_s", feed->frames_per_s);
    cJSON_AddNumberToObject(row, "input_bytes_per_s",
                            feed->frames_per_s * (double)sono_format_bytes(&feed->format));
    add_stage_times(row, report);
    cJSON_Delete(report);
    SONO_TRY(time_pinned_copy(&copy_rate, target, err));
    if (!isnan(copy_rate))
        cJSON_AddNumberToObject(row, "pinned_copy_bytes_per_s", copy_rate);

    /* At the full rate, latency would only measure the queues. */
    double usual_rate_hz = feed->has_ensembles ? 1000 : 100;
    feed->rate_hz = args->rate_hz ? args->rate_hz : fmin(usual_rate_hz, feed->frames_per_s / 2);
    SONO_TRY(bench_graph_run(&report, feed, c, endpoint, args, err));
    cJSON_Delete(report);
    cJSON *latency = cJSON_AddObjectToObject(row, "latency_s");
    cJSON_AddNumberToObject(latency, "at_frames_per_s", feed->rate_hz);
    cJSON_AddNumberToObject(latency, "p50", feed->latency_p50_s);
    cJSON_AddNumberToObject(latency, "p99", feed->latency_p99_s);
    return SONO_OK;
}

sono_status bench_graph_verify(double *error_db, const bench_feed *timed, const config *c,
                               const arguments *args, sono_error *err)
{
    bench_feed feed = {
        .format = timed->format, .frames = timed->frames, .n_frames = timed->n_frames};
    sono_graph_options options = session_options(c, args);
    options.catalog = bench_catalog();
    options.context = &feed;
    options.warn = NULL;
    cJSON *result = NULL;
    sono_status status = sono_graph_verify(&result, c->json, &options, NULL, err);
    if (status == SONO_OK && !cJSON_IsTrue(sono_json_get(result, "ok")))
        status = sono_fail(err, SONO_ERR_DEVICE, NULL, "%s", json_text(result, "message"));
    *error_db = -INFINITY;
    for (const cJSON *row = result ? sono_json_get(result, "plan")->child : NULL; row;
         row = row->next)
        *error_db = fmax(*error_db, json_number(row, "error_db"));
    cJSON_Delete(result);
    return status;
}
