/* A user's own graph, with its input served from memory and its files left unwritten. */
#include <stdlib.h>

#include "base/json_build.h"
#include "stages/list.h"
#include "tools/bench/bench.h"
#include "tools/bench/graph.h"

typedef struct {
    config user, timed;
    sono_graph *planned; /* the user's as it is, which holds the source's format */
    bench_feed feed;
    const char *endpoint; /* of the ring, with --shm */
    char ring_name[BENCH_ENDPOINT_BYTES];
} trial;

/* Adds a stage of another type that stands in for this one in the graph. */
static cJSON *add_stand_in(cJSON *json, const cJSON *stage, const char *type)
{
    static const char *const kept[] = {"input", "queue", "batch_frames"};
    cJSON *stand_in = sono_config_add_stage(json, sono_config_stage_name(stage), type);
    for (size_t i = 0; i < SONO_COUNT(kept); i++)
        cJSON_AddItemToObject(stand_in, kept[i],
                              cJSON_Duplicate(sono_json_get(stage, kept[i]), true));
    return stand_in;
}

static sono_status make_timed_config(const cJSON **source, trial *t, sono_error *err)
{
    bool metered = false;
    t->timed = t->user;
    t->timed.json = cJSON_CreateObject();
    cJSON *stages = cJSON_AddArrayToObject(t->timed.json, "stages");
    for (const cJSON *stage = sono_json_get(t->user.json, "stages")->child; stage;
         stage = stage->next) {
        const sono_stage_class *type = config_stage_type(stage);
        if (type->role == SONO_SOURCE && *source)
            return sono_refuse(err, t->user.file,
                               "bench times a graph with one source, and this has more");
        if (type->role == SONO_SOURCE && t->endpoint) {
            const sono_format *input = sono_graph_format(t->planned, sono_config_stage_name(stage));
            if (!sono_format_is_channels(input))
                return sono_refuse(err, "--shm", "is for a source of channel data");
            *source = stage;
            bench_describe_ring(add_stand_in(t->timed.json, stage, "acquire"), input, t->endpoint);
        } else if (type->role == SONO_SOURCE) {
            *source = stage;
            const cJSON *port = type->port_key ? sono_json_get(stage, type->port_key) : NULL;
            cJSON_AddItemToObject(add_stand_in(t->timed.json, stage, "memory"), "port",
                                  cJSON_Duplicate(port, true));
        } else if (type->writes_files) {
            metered = true;
            add_stand_in(t->timed.json, stage, "meter");
        } else {
            cJSON *copy = sono_json_add(stages, NULL, cJSON_Duplicate(stage, true));
            /* The producer stamps a frame when it sends it, to time its latency. */
            if (t->endpoint && type == &sono_stage_ensemble)
                SONO_TRY(sono_json_put(copy, "ignore_timestamps", cJSON_CreateTrue(), err));
        }
    }
    if (!metered)
        sono_config_add_stage(t->timed.json, "(end)", "meter");
    return SONO_OK;
}

static sono_status collect_frames(trial *t, const cJSON *source, size_t most_frames,
                                  const arguments *args, sono_error *err)
{
    config c = t->user;
    cJSON *copy = cJSON_Duplicate(source, true);
    cJSON_DeleteItemFromObjectCaseSensitive(copy, "rate_hz");
    c.json = cJSON_CreateObject();
    cJSON_AddItemToArray(cJSON_AddArrayToObject(c.json, "stages"), copy);
    sono_config_add_stage(c.json, "(collect)", "collect");
    sono_graph_options options = {.catalog = bench_catalog(),
                                  .folder = session_options(&c, args).folder,
                                  .device = "cpu",
                                  .max_frames = most_frames,
                                  .context = &t->feed};
    sono_graph *graph;
    bool failed = session_plan(&graph, &c, &options, err) || sono_graph_start(graph, err) ||
                  sono_graph_finish(graph, err);
    sono_graph_destroy(&graph);
    cJSON_Delete(c.json);
    if (failed)
        return err->status;
    return t->feed.n_frames ? SONO_OK : sono_refuse(err, c.file, "its source has no frames");
}

/* The source's first frames, or noise if they would have to come from outside. */
static sono_status load_frames(trial *t, const cJSON *source, const arguments *args,
                               const sono_target *target, sono_error *err)
{
    const size_t budget_bytes = (size_t)256 << 20, most_frames = 256;
    bench_feed *feed = &t->feed;
    feed->format = *sono_graph_format(t->planned, sono_config_stage_name(source));
    size_t n = SONO_MAX(1, SONO_MIN(most_frames, budget_bytes / sono_format_bytes(&feed->format)));
    feed->frames = calloc(n, sono_format_bytes(&feed->format));
    if (!feed->frames)
        return sono_fail_memory(err);
    feed->live = config_stage_type(source) != &sono_stage_replay &&
                 config_stage_type(source) != &sono_stage_simulate;
    if (!feed->live)
        return collect_frames(t, source, n, args, err);
    feed->n_frames = n;
    workload_fill(feed->frames, &feed->format, n, target->threads);
    return SONO_OK;
}

static sono_status measure(cJSON *row, trial *t, const char *path, const arguments *args,
                           const sono_target *target, sono_error *err)
{
    t->endpoint = bench_name_ring(t->ring_name, args);
    SONO_TRY(config_load(&t->user, path, args, err));
    sono_graph_options options = session_options(&t->user, args);
    options.warn = NULL;
    SONO_TRY(session_plan(&t->planned, &t->user, &options, err));
    const cJSON *source = NULL;
    SONO_TRY(make_timed_config(&source, t, err));
    SONO_TRY(load_frames(t, source, args, target, err));
    return bench_graph(row, &t->feed, &t->timed, t->endpoint, args, target, err);
}

sono_status bench_config(cJSON *results, const char *path, const arguments *args,
                         const sono_target *target, sono_error *err)
{
    trial t = {0};
    cJSON *row = bench_add_row(results, path, target);
    sono_status status = measure(row, &t, path, args, target, err);
    if (status != SONO_OK)
        cJSON_Delete(cJSON_DetachItemViaPointer(results, row));
    sono_graph_destroy(&t.planned);
    cJSON_Delete(t.user.json);
    cJSON_Delete(t.timed.json);
    free(t.feed.frames);
    return status;
}
