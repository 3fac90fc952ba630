/* Configs, as far as their plan, and control messages to a graph that runs. */
#include <math.h>
#include <string.h>

#include "stages/list.h"
#include "tests/fuzz/fuzz.h"

static const sono_graph_options plain = {
    .catalog = &sono_io_catalog, .folder = FUZZ_SCRATCH, .device = "cpu", .n_threads = 1};

cJSON *fuzz_parse(const uint8_t *data, size_t size)
{
    cJSON *json = NULL;
    sono_error err;
    return sono_json_parse(&json, (const char *)data, size, &err) == SONO_OK ? json : NULL;
}

static void print_plan(const sono_graph *graph)
{
    char *text = NULL;
    size_t size = 0;
    FILE *to = open_memstream(&text, &size);
    FUZZ_NEED(to);
    sono_graph_print_plan(graph, to);
    fclose(to);
    free(text);
}

/* No fuzzed config is started, and planning creates no file and binds no socket. */
void fuzz_config(const uint8_t *data, size_t size)
{
    cJSON *config = NULL;
    sono_graph *graph = NULL;
    sono_error err = {0};
    if (sono_config_parse(&config, (const char *)data, size, &err) == SONO_OK &&
        sono_graph_create(&graph, config, &plain, &err) == SONO_OK &&
        sono_graph_plan(graph, &err) == SONO_OK)
        print_plan(graph);
    else
        FUZZ_NEED(*err.message);
    sono_graph_destroy(&graph);
    cJSON_Delete(config);
}

sono_graph *fuzz_start_graph(const cJSON *config)
{
    sono_graph_options options = plain;
    options.pulls = options.controlled = true;
    sono_graph *graph = NULL;
    sono_error err;
    fuzz_need_ok(sono_graph_create(&graph, config, &options, &err), &err);
    fuzz_need_ok(sono_graph_start(graph, &err), &err);
    return graph;
}

void fuzz_pull(sono_graph *graph, size_t n_most)
{
    const double patience_s = 60;
    sono_frames frames;
    sono_error err;
    for (size_t n = 0; n < n_most; n++) {
        sono_status status = sono_graph_pull(graph, &frames, 1, patience_s, &err);
        /* A stream with no good frame at all is meant to end in this error. */
        if (status == SONO_END ||
            (status == SONO_ERR_IO && !n && strstr(err.message, "all that came was refused")))
            return;
        fuzz_need_ok(status, &err);
        const sono_format *f = frames.format;
        for (size_t i = 0; sono_format_is_channels(f) && i < sono_format_size(f); i++)
            FUZZ_NEED(isfinite(sono_dtype_load(frames.data, f->dtype, i)));
    }
}

static bool is_paused(sono_graph *graph)
{
    cJSON *value;
    sono_error err;
    fuzz_need_ok(sono_graph_get(&value, graph, "rf.paused", &err), &err);
    bool paused = cJSON_IsTrue(value);
    cJSON_Delete(value);
    return paused;
}

/* A list of requests. The graph is the same each time, and must outlive them all. */
void fuzz_control(const uint8_t *data, size_t size)
{
    enum { MOST_REQUESTS = 4 };
    static cJSON *config;
    sono_error err;
    if (!config)
        fuzz_need_ok(sono_config_read(&config, FUZZ_SCRATCH "/controlled.json", &err), &err);
    cJSON *requests = fuzz_parse(data, size);
    sono_graph *graph = requests ? fuzz_start_graph(config) : NULL;
    const cJSON *request = requests ? requests->child : NULL;
    for (size_t n = 0; request && n < MOST_REQUESTS; request = request->next, n++) {
        cJSON *reply = sono_graph_answer(graph, request);
        FUZZ_NEED(cJSON_IsTrue(sono_json_get(reply, "ok")) ||
                  cJSON_IsString(sono_json_get(reply, "error")));
        cJSON_Delete(reply);
    }
    if (graph && !is_paused(graph))
        fuzz_pull(graph, 1);
    sono_graph_destroy(&graph);
    cJSON_Delete(requests);
}
