/* decode, from int16 RF in host memory: a Hadamard code, or plane waves if the scan has angles. */
#include <stdlib.h>

#include "base/json_build.h"
#include "tools/bench/bench.h"
#include "tools/bench/graph.h"
#include "tools/cli/commands.h"

typedef struct {
    bench_feed feed;
    sono_acquisition *waves, *codes;
    config graph;
} trial;

/* Sylvester's matrix, whose size is a power of two. */
static sono_status attach_hadamard(trial *t, sono_error *err)
{
    cJSON *json = cJSON_Duplicate(t->waves->json, true);
    cJSON *rows = sono_json_add_list(sono_json_get(json, "transmits"), "apodization");
    for (size_t transmit = 0; transmit < t->waves->n_transmits; transmit++) {
        cJSON *row = sono_json_add_list(rows, NULL);
        for (size_t e = 0; e < t->waves->probe.n_elements; e++)
            sono_json_add_number(row, NULL, __builtin_parityll(transmit & e) ? -1 : 1);
    }
    sono_status status = sono_json_check_built(json, err);
    if (status == SONO_OK)
        status = sono_format_attach(&t->codes, &t->feed.format, json, err);
    cJSON_Delete(json);
    return status;
}

/* The full matrix stays on the device, where a beamformer would take it. One of its transmits comes
 * back, so that the meter sees the work end. */
static cJSON *make_config(void)
{
    cJSON *json = cJSON_CreateObject();
    sono_config_add_stage(json, "rf", "memory");
    sono_config_add_stage(json, "up", "upload");
    sono_config_add_stage(json, "elements", "decode");
    sono_json_add_number(sono_config_add_stage(json, "one", "select"), "transmits", 0);
    sono_config_add_stage(json, "down", "download");
    sono_config_add_stage(json, "out", "meter");
    return json;
}

static sono_status measure(cJSON *row, trial *t, const workload *w, const arguments *args,
                           const sono_target *target, sono_error *err)
{
    bench_feed *feed = &t->feed;
    SONO_TRY(workload_format(&feed->format, &t->waves, w, true, err));
    if (w->scan->max_angle_deg == 0)
        SONO_TRY(attach_hadamard(t, err));
    feed->frames = calloc(feed->n_frames, sono_format_bytes(&feed->format));
    t->graph.json = make_config();
    if (!feed->frames || !t->graph.json)
        return sono_fail_memory(err);
    workload_fill(feed->frames, &feed->format, feed->n_frames, target->threads);
    SONO_TRY(config_apply_sets(t->graph.json, args, err));
    SONO_TRY(bench_graph(row, feed, &t->graph, NULL, args, target, err));
    double error_db;
    SONO_TRY(bench_graph_verify(&error_db, feed, &t->graph, args, err));
    sono_json_add_number(row, "error_db", error_db);
    return SONO_OK;
}

sono_status bench_decode(cJSON *results, const workload *w, const arguments *args,
                         const sono_target *target, sono_error *err)
{
    trial t = {.feed = {.n_frames = 2, .live = true}};
    cJSON *row = bench_add_row(results, w->name, target);
    sono_status status = measure(row, &t, w, args, target, err);
    if (status != SONO_OK)
        cJSON_Delete(cJSON_DetachItemViaPointer(results, row));
    cJSON_Delete(t.graph.json);
    free(t.feed.frames);
    sono_acquisition_destroy(&t.codes);
    sono_acquisition_destroy(&t.waves);
    return status;
}
