/* sonopipe bench */
#include <math.h>
#include <string.h>

#include "base/os/path.h"
#include "tools/bench/bench.h"
#include "tools/bench/sweep.h"
#include "tools/cli/commands.h"

cJSON *bench_add_row(cJSON *results, const char *name, const sono_target *target)
{
    char text[320];
    cJSON *row = cJSON_CreateObject();
    cJSON_AddItemToArray(results, row);
    cJSON_AddStringToObject(row, "workload", name);
    cJSON_AddStringToObject(row, "device", sono_target_name(text, sizeof text, target));
    cJSON_AddStringToObject(row, "hardware", sono_target_text(text, sizeof text, target));
    return row;
}

static void print_kernel_row(const cJSON *row)
{
    printf("%-20s %-22s %10.3f ms %9.2f Gsums/s %6.1f dB", json_text(row, "workload"),
           json_text(row, "variant"), json_number(row, "kernel_ms"),
           1e-9 * json_number(row, "sums_per_s"), json_number(row, "error_db"));
    if (json_number(row, "needed_share") < 0.995)
        printf("  %.0f%% of the sums needed", 100 * json_number(row, "needed_share"));
    if (!isnan(json_number(row, "baseline_ms")))
        printf("  %.1fx the baseline's %.0f ms",
               json_number(row, "baseline_ms") / json_number(row, "kernel_ms"),
               json_number(row, "baseline_ms"));
    if (!isnan(json_number(row, "demodulate_ms")))
        printf("  of which demodulation %.3f ms", json_number(row, "demodulate_ms"));
    if (!isnan(json_number(row, "filter_ms")))
        printf("  of which filter and power %.3f ms; power within %.2g dB",
               json_number(row, "filter_ms"), json_number(row, "power_off_db"));
    printf("%s\n", cJSON_IsTrue(sono_json_get(row, "fused")) ? "  demodulation fused" : "");
    if (sono_json_get(row, "job"))
        printf("  %s\n", json_text(row, "job"));
}

static void print_stream_row(const cJSON *row)
{
    printf("%s: %.1f frames/s, %.2f GB/s in", json_text(row, "workload"),
           json_number(row, "frames_per_s"), 1e-9 * json_number(row, "input_bytes_per_s"));
    double copy_rate = json_number(row, "pinned_copy_bytes_per_s");
    if (!isnan(copy_rate))
        printf(", %.1f%% of a plain pinned copy's %.2f GB/s",
               100 * json_number(row, "input_bytes_per_s") / copy_rate, 1e-9 * copy_rate);
    if (!isnan(json_number(row, "error_db")))
        printf(", %.1f dB", json_number(row, "error_db"));
    const cJSON *latency = sono_json_get(row, "latency_s"), *stages = sono_json_get(row, "stages");
    printf("\n  latency at %.3g frames/s: p50 %.3f ms, p99 %.3f ms\n",
           json_number(latency, "at_frames_per_s"), 1e3 * json_number(latency, "p50"),
           1e3 * json_number(latency, "p99"));
    for (const cJSON *stage = stages ? stages->child : NULL; stage; stage = stage->next) {
        const cJSON *name = sono_json_get(stage, "name"),
                    *into = sono_json_get(stage, "fused_into");
        printf("  %-20s ", cJSON_GetStringValue(name));
        if (into)
            printf("fused into %s\n", cJSON_GetStringValue(into));
        else
            printf("%9.4f ms %s%s\n", json_number(stage, "ms_per_frame"),
                   sono_json_get(stage, "sparse") ? "an ensemble" : "a frame",
                   cJSON_Compare(name, sono_json_get(row, "limited_by"), true)
                       ? "  <- limits the rate"
                       : "");
    }
}

static void print_row(const cJSON *row)
{
    if (sono_json_get(row, "us_per_frame_and_stage"))
        printf("engine: %.2f us a frame and stage\n", json_number(row, "us_per_frame_and_stage"));
    else if (sono_json_get(row, "moved_bytes_per_s"))
        bench_print_traces(row);
    else if (sono_json_get(row, "change_ms"))
        printf("%s: %.2f ms a change at %.3g frames/s; the first of %.0f took %.2f ms, and the "
               "slowest %.2f\n",
               json_text(row, "workload"), json_number(row, "change_ms"),
               json_number(row, "at_frames_per_s"), json_number(row, "n_changes"),
               json_number(row, "first_change_ms"), json_number(row, "slowest_change_ms"));
    else if (sono_json_get(row, "stages"))
        print_stream_row(row);
    else
        print_kernel_row(row);
}

static const workload *find_workload(const char *name)
{
    for (const workload *w = workloads; w->name; w++)
        if (strcmp(w->name, name) == 0)
            return w;
    return NULL;
}

static sono_status check_names(const arguments *args, sono_error *err)
{
    const char *names[64] = {0};
    if (args->sweep && (args->n_words || args->all || args->rf))
        return sono_refuse(err, "--sweep",
                           "draws its own jobs, so it takes no workload, --all or --rf");
    if ((args->seed || args->f_number > 0) && !args->sweep)
        return sono_refuse(err, args->seed ? "--seed" : "--f-number", "needs --sweep");
    for (size_t i = 0; workloads[i].name && i + 1 < SONO_COUNT(names); i++)
        names[i] = workloads[i].name;
    for (size_t i = 0; i < args->n_words; i++)
        if (!find_workload(args->words[i]) && !sono_path_exists(args->words[i])) {
            sono_set_unknown_name(err, args->words[i], "neither a workload nor a config file",
                                  args->words[i], names);
            return SONO_ERR_INPUT;
        }
    return SONO_OK;
}

/* One that fails does not keep the others from running. */
static int bench_one(cJSON *results, const char *name, const workload *w, const arguments *args,
                     const sono_target *target)
{
    sono_error err;
    int n_before = cJSON_GetArraySize(results);
    sono_status status = !w ? bench_config(results, name, args, target, &err)
                         : w->kind == WORKLOAD_STREAM ? bench_stream(results, w, args, target, &err)
                         : w->kind == WORKLOAD_TRACES ? bench_traces(results, w, target, &err)
                         : w->kind == WORKLOAD_DECODE ? bench_decode(results, w, args, target, &err)
                         : w->kind == WORKLOAD_CHANGE ? bench_change(results, w, args, target, &err)
                         : w->kind == WORKLOAD_ENGINE
                             ? bench_engine(results, w, args, target, &err)
                             : bench_kernel(results, w, args, target, &err);
    for (const cJSON *row = cJSON_GetArrayItem(results, n_before); row && !args->json;
         row = row->next)
        print_row(row);
    fflush(stdout);
    if (status == SONO_OK)
        return EXIT_DONE;
    if (w)
        sono_error_prefix(&err, "%s", name);
    return complain(&err, status == SONO_ERR_INPUT ? EXIT_BAD_INPUT : EXIT_FAILED);
}

static int bench_named(cJSON *results, const arguments *args, const sono_target *target)
{
    int worst = EXIT_DONE;
    for (size_t i = 0; args->n_words ? i < args->n_words : workloads[i].name != NULL; i++) {
        if (!args->n_words && !args->all && workloads[i].kind != WORKLOAD_KERNEL)
            continue;
        if (!args->n_words && args->rf && workloads[i].n_removed &&
            workloads[i].kind != WORKLOAD_STREAM)
            continue;
        const char *name = args->n_words ? args->words[i] : workloads[i].name;
        int status = bench_one(results, name, find_workload(name), args, target);
        worst = SONO_MAX(worst, status);
    }
    return worst;
}

static void print_slowest(const cJSON *results)
{
    enum { N_SHOWN = 5 };
    double log_total = 0, shown_rate = 0;
    const cJSON *row;
    cJSON_ArrayForEach(row, results) log_total += log(json_number(row, "sums_per_s"));
    printf("\nThe geometric mean is %.2f Gsums/s. The slowest jobs are:\n",
           1e-9 * exp(log_total / cJSON_GetArraySize(results)));
    for (int i = 0; i < N_SHOWN; i++) {
        const cJSON *slowest = NULL;
        cJSON_ArrayForEach(row, results) if (json_number(row, "sums_per_s") > shown_rate &&
                                             (!slowest || json_number(row, "sums_per_s") <
                                                              json_number(slowest, "sums_per_s")))
            slowest = row;
        if (!slowest)
            return;
        print_row(slowest);
        if (sono_json_get(slowest, "limit"))
            printf("  limited by %s; reading the input and writing the images takes %.3f ms\n",
                   json_text(slowest, "limit"), json_number(slowest, "moving_ms"));
        shown_rate = json_number(slowest, "sums_per_s");
    }
}

static int bench_sweep(cJSON *results, const arguments *args, const sono_target *target)
{
    int worst = EXIT_DONE;
    for (size_t i = 0; i < args->sweep; i++) {
        sweep_job job;
        sweep_draw(&job, args->seed, i, !sono_target_is_gpu(target));
        /* Single elements send with the weights that they receive with, as they do by default. */
        if (args->f_number > 0)
            job.workload.aperture =
                (sono_aperture){args->f_number, SONO_WINDOW_TUKEY, job.scan.n_angles == 0};
        int status = bench_one(results, job.name, &job.workload, args, target);
        cJSON *row = cJSON_GetArrayItem(results, cJSON_GetArraySize(results) - 1);
        sono_error err;
        if (status == EXIT_DONE && args->json && sweep_describe(row, &job, &err) != SONO_OK)
            status = complain(&err, EXIT_FAILED);
        worst = SONO_MAX(worst, status);
    }
    if (!args->json && cJSON_GetArraySize(results) > 1)
        print_slowest(results);
    return worst;
}

int command_bench(const arguments *args)
{
    sono_error err;
    sono_target target;
    if (check_names(args, &err) || sono_target_create(&target, args->device, args->threads, &err))
        return complain(&err, EXIT_BAD_INPUT);
    char text[320];
    if (!args->json)
        printf("%s\n", sono_target_text(text, sizeof text, &target));

    cJSON *results = cJSON_CreateArray();
    int worst =
        args->sweep ? bench_sweep(results, args, &target) : bench_named(results, args, &target);
    sono_target_destroy(&target);
    if (!args->json)
        cJSON_Delete(results);
    else if (print_json(stdout, results, &err) != SONO_OK)
        return complain(&err, EXIT_FAILED);
    return worst;
}
