/* The stream workloads, and the engine alone. */
#include <stdlib.h>

#include "tools/bench/bench.h"
#include "tools/bench/graph.h"
#include "tools/bench/spot_check.h"
#include "tools/cli/commands.h"

/* Wide enough that no pixel of the noise is clipped. */
static const double range_db = 150;

static void add_flow(cJSON *json, const workload *w)
{
    cJSON *ensemble = sono_config_add_stage(json, "ens", "ensemble");
    cJSON_AddStringToObject(ensemble, "input", "sum");
    /* The producer stamps a frame when it sends it, to time its latency. */
    cJSON_AddTrueToObject(ensemble, "ignore_timestamps");
    cJSON_AddNumberToObject(ensemble, "n_frames", (double)w->n_frames);
    cJSON_AddNumberToObject(sono_config_add_stage(json, "blood", "clutter_filter"), "n_removed",
                            (double)w->n_removed);
    sono_config_add_stage(json, "power", "power_doppler");
    if (w->to_overlay)
        cJSON_AddItemToObject(sono_config_add_stage(json, "both", "overlay"), "input",
                              cJSON_CreateStringArray((const char *[]){"db", "power"}, 2));
}

cJSON *bench_stream_config(const workload *w, const spot_check *check, const char *endpoint)
{
    cJSON *json = cJSON_CreateObject();
    cJSON *rf = sono_config_add_stage(json, "rf", endpoint ? "acquire" : "memory");
    if (endpoint)
        bench_describe_ring(rf, &check->input, endpoint);
    sono_config_add_stage(json, "up", "upload");
    cJSON_AddNumberToObject(sono_config_add_stage(json, "iq", "demodulate"), "decimation",
                            workload_decimation(w));
    cJSON *das = sono_config_add_stage(json, "das", "beamform");
    cJSON_AddItemToObject(das, "grid", sono_grid_describe(&check->grid));
    cJSON_AddNumberToObject(das, "f_number", 0);
    cJSON_AddStringToObject(das, "transmit_weights", "none");
    cJSON_AddItemToObject(das, "layers", workload_layers(w, 0));
    sono_config_add_stage(json, "sum", "accumulate");
    if (!w->n_removed || w->to_overlay)
        cJSON_AddNumberToObject(sono_config_add_stage(json, "db", "log_compress"), "range_db",
                                range_db);
    if (w->n_removed)
        add_flow(json, w);
    sono_config_add_stage(json, "down", "download");
    sono_config_add_stage(json, "out", "meter");
    return json;
}

/* The pipeline's last image has no phase left, so magnitudes are compared. */
static sono_status check_image(double *error_db, const spot_check *check, const bench_feed *feed,
                               sono_threads *threads, sono_error *err)
{
    sampled_image got, want;
    size_t frame = feed->image_sequence % feed->n_frames;
    SONO_TRY(spot_check_reference(&want, check,
                                  (char *)feed->frames + frame * sono_format_bytes(&feed->format),
                                  threads, err));
    for (size_t i = 0; i < N_SAMPLE_POINTS; i++) {
        got.values[i][0] =
            feed->image_level * pow(10, feed->image[spot_check_pixel(check, i)] / 20.0);
        want.values[i][0] = hypot(want.values[i][0], want.values[i][1]);
        got.values[i][1] = want.values[i][1] = 0;
    }
    return spot_check_compare(error_db, check, &got, &want, "the pipeline", err);
}

/* No single reference leads from RF through an ensemble, so each edge is verified and the worst
 * error is reported. */
static sono_status check_edges(double *error_db, const workload *w, const spot_check *check,
                               const bench_feed *timed, const arguments *args, sono_error *err)
{
    config c = {.json = bench_stream_config(w, check, NULL)};
    sono_status status = config_apply_sets(c.json, args, err);
    if (status == SONO_OK)
        status = bench_graph_verify(error_db, timed, &c, args, err);
    cJSON_Delete(c.json);
    return status;
}

static void add_kernel(cJSON *row, const spot_check *check)
{
    const cJSON *stages = sono_json_get(row, "stages");
    for (const cJSON *stage = stages ? stages->child : NULL; stage; stage = stage->next)
        if (sono_json_get(stage, "kernel")) {
            cJSON_AddItemToObject(row, "variant",
                                  cJSON_Duplicate(sono_json_get(stage, "kernel"), false));
            cJSON_AddNumberToObject(row, "kernel_ms", json_number(stage, "ms_per_frame"));
            break;
        }
    cJSON_AddNumberToObject(row, "sums_per_s",
                            spot_check_sums(check) * json_number(row, "frames_per_s"));
}

static sono_status measure_stream(cJSON *row, bench_feed *feed, config *c, const workload *w,
                                  const spot_check *check, const arguments *args,
                                  const sono_target *target, sono_error *err)
{
    char name[BENCH_ENDPOINT_BYTES];
    const char *endpoint = bench_name_ring(name, args);
    size_t n_frames = w->n_removed ? w->n_frames : endpoint ? 1 : 2;
    *feed = (bench_feed){.format = check->input, .n_frames = n_frames, .live = true};
    feed->frames = calloc(feed->n_frames, sono_format_bytes(&feed->format));
    if (!w->n_removed)
        feed->image = calloc(sono_grid_size(&check->setup.problem.grid), sizeof *feed->image);
    c->json = bench_stream_config(w, check, endpoint);
    if (!feed->frames || (!feed->image && !w->n_removed) || !c->json)
        return sono_fail_memory(err);
    workload_fill(feed->frames, &feed->format, feed->n_frames, target->threads);
    SONO_TRY(config_apply_sets(c->json, args, err));
    SONO_TRY(bench_graph(row, feed, c, endpoint, args, target, err));
    double error_db;
    SONO_TRY(w->n_removed ? check_edges(&error_db, w, check, feed, args, err)
                          : check_image(&error_db, check, feed, target->threads, err));
    cJSON_AddNumberToObject(row, "error_db", error_db);
    add_kernel(row, check);
    return SONO_OK;
}

sono_status bench_stream(cJSON *results, const workload *w, const arguments *args,
                         const sono_target *target, sono_error *err)
{
    spot_check check;
    bench_feed feed = {0};
    config c = {0};
    cJSON *row = bench_add_row(results, w->name, target);
    sono_status status = spot_check_create(&check, w, true, err);
    if (status == SONO_OK)
        status = measure_stream(row, &feed, &c, w, &check, args, target, err);
    if (status != SONO_OK)
        cJSON_Delete(cJSON_DetachItemViaPointer(results, row));
    cJSON_Delete(c.json);
    free(feed.frames);
    free(feed.image);
    spot_check_destroy(&check);
    return status;
}

sono_status bench_engine(cJSON *results, const workload *w, const arguments *args,
                         const sono_target *target, sono_error *err)
{
    static const char *const passes[] = {"a", "b", "c", "d"};
    int16_t frame[64] = {0};
    sono_acquisition *acquisition = NULL;
    bench_feed feed = {.frames = frame, .n_frames = 1};
    config c = {.json = cJSON_CreateObject()};
    cJSON_AddNumberToObject(sono_config_add_stage(c.json, "rf", "memory"), "batch_frames", 1);
    for (size_t i = 0; i < SONO_COUNT(passes); i++)
        sono_config_add_stage(c.json, passes[i], "pass");
    sono_config_add_stage(c.json, "out", "meter");

    cJSON *report = NULL;
    sono_status status = workload_format(&feed.format, &acquisition, w, true, err);
    if (status == SONO_OK)
        status = bench_graph_run(&report, &feed, &c, NULL, args, err);
    if (status == SONO_OK) {
        cJSON *row = bench_add_row(results, w->name, target);
        size_t n_queues = SONO_COUNT(passes) + 1;
        cJSON_AddNumberToObject(row, "frames_per_s", feed.frames_per_s);
        cJSON_AddNumberToObject(row, "us_per_frame_and_stage",
                                1e6 / (feed.frames_per_s * (double)n_queues));
    }
    cJSON_Delete(report);
    cJSON_Delete(c.json);
    sono_acquisition_destroy(&acquisition);
    return status;
}
