/* Rank 0 leads: it reads the config, deals out the shards, puts the outputs together and is the
 * only one that prints. No frame passes between ranks.
 *
 * With --overwrite, the old output stays until the job has all its frames, and the shards' names
 * end in .new1.h5. If a rank fails or gets a signal, all ranks finish their frames and close
 * their files. If one is killed, the launcher ends the others, and the shards keep what had
 * reached the disk. */
#include "tools/cli/jobs/job.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_build.h"
#include "pipeline/shard/sharding.h"
#include "tools/cli/commands.h"
#include "tools/cli/jobs/affinity.h"
#include "tools/cli/jobs/job_report.h"
#include "tools/cli/jobs/ranks.h"
#include "tools/cli/jobs/sums.h"
#include "tools/cli/progress.h"

typedef struct {
    const arguments *args;
    config config;
    affinity affinity;
    cJSON *warnings; /* an object whose keys are the warnings */
    sono_error error;

    /* Only the leader has this. It is planned for the whole stream, and never started. */
    sono_graph *whole;
    sono_sharding *sharding;

    /* If the job has two passes, all else is of the first, and this graph has every stage. */
    job_passes passes;
    sono_graph *both_passes;

    sono_shard *shards; /* every rank's */
    size_t n_shards, next_shard;
    const sono_shard *shard; /* the one being run, and its graph */
    sono_graph *graph;
    cJSON *reports; /* of the shards that this rank has run */
} job;

bool job_is_wanted(const arguments *args) { return args->resume || ranks_count() > 1; }

static bool leads(void) { return ranks_own() == 0; }

static void warn_once(void *context, const char *message)
{
    job *j = context;
    if (sono_json_get(j->warnings, message))
        return;
    sono_json_add_flag(j->warnings, message, true);
    if (leads())
        session_warn(NULL, message);
}

static sono_graph_options options_for(job *j, const sono_shard *shard)
{
    sono_graph_options options = session_options(&j->config, j->args);
    options.device = j->affinity.device;
    options.n_threads = j->affinity.n_threads;
    options.shard = shard;
    options.warn = warn_once;
    options.context = j;
    options.whole = j->both_passes;
    return options;
}

static sono_status plan(sono_graph **out, job *j, const sono_shard *shard)
{
    sono_graph_options options = options_for(j, shard);
    return session_plan(out, &j->config, &options, &j->error);
}

static sono_status in_file(job *j, sono_status status)
{
    return session_blame_file(&j->config, status, &j->error);
}

static void name_rank(job *j)
{
    if (ranks_count() > 1)
        sono_error_prefix(&j->error, "rank %zu on %s", ranks_own(), j->affinity.host);
}

/* Returns false if any rank has failed. All ranks then have the error of the lowest one that
 * did. */
static bool agree(job *j, sono_status status)
{
    if (status != SONO_OK && !leads())
        name_rank(j);
    ranks_bytes errors = ranks_gather(&j->error, status == SONO_OK ? 0 : sizeof j->error);
    if (errors.count)
        memcpy(&j->error, errors.bytes, sizeof j->error);
    free(errors.bytes);
    return !errors.count;
}

/* Gathers every rank's JSON as text, each ending in a zero. Takes ownership of the JSON, which may
 * be NULL. */
static ranks_bytes gather_json(cJSON *json)
{
    char *text = json ? cJSON_PrintUnformatted(json) : NULL;
    ranks_bytes all = ranks_gather(text ? text : "", text ? strlen(text) + 1 : 1);
    cJSON_free(text);
    cJSON_Delete(json);
    return all;
}

static sono_status check_flags(const arguments *args, sono_error *err)
{
    const char *with = ranks_count() > 1 ? "under MPI" : "with --resume";
    if (args->resume && args->overwrite)
        return sono_refuse(err, "--resume",
                           "it keeps the frames that --overwrite would replace; give one of them");
    if (args->view || args->control)
        return sono_refuse(err, args->view ? "--view" : "--control",
                           "cannot be used %s, since frames are not made in one pass, and a live "
                           "change has no one frame to begin at",
                           with);
    if (args->trace)
        return sono_refuse(err, "--trace",
                           "cannot be used %s, since a timeline is of one pass in one process",
                           with);
    return SONO_OK;
}

/* Every rank runs the leader's config. So if the ranks were given different ones, the job is
 * refused. */
static sono_status check_same_command(job *j)
{
    const arguments *args = j->args;
    cJSON *words = cJSON_CreateStringArray(args->sets, (int)args->n_sets);
    sono_json_add(words, NULL, cJSON_CreateString(args->words[0]));
    sono_json_add(words, NULL, cJSON_CreateNumber((double)args->frames));
    ranks_bytes all = gather_json(words);
    bool is_same = true;
    for (const char *text = all.bytes; text < all.bytes + all.count; text += strlen(text) + 1)
        is_same &= strcmp(text, all.bytes) == 0;
    free(all.bytes);
    return is_same ? SONO_OK
                   : sono_refuse(&j->error, NULL,
                                 "the ranks were given different files, --set or --frames; if each "
                                 "has a run of its own, set SONOPIPE_MPI=0");
}

static sono_status make_shards(job *j)
{
    SONO_TRY(plan(&j->whole, j, NULL));
    SONO_TRY(session_check_logs(j->whole, j->args, &j->error));
    return in_file(
        j, sono_sharding_create(&j->sharding, j->whole, ranks_count(), j->args->resume, &j->error));
}

/* Sharding the whole graph checks every output, and finds whether anything is missing. The outputs
 * are then unlocked again, for the passes to take. */
static sono_status divide(job *j, config_maker *make_config)
{
    size_t n_shards;
    SONO_TRY(check_flags(j->args, &j->error));
    SONO_TRY(make_config(&j->config, j->args, &j->error));
    SONO_TRY(make_shards(j));
    sono_sharding_shards(j->sharding, &n_shards);
    if (n_shards)
        SONO_TRY(job_passes_create(&j->passes, j->config.json, j->whole, &j->error));
    if (!j->passes.first)
        return SONO_OK;
    sono_sharding_destroy(&j->sharding);
    sono_graph_destroy(&j->whole);
    SONO_TRY(plan(&j->both_passes, j, NULL));
    cJSON_Delete(j->config.json);
    j->config.json = j->passes.first;
    j->passes.first = NULL;
    return make_shards(j);
}

/* The leader sends its config to the others, because they cannot read one that came through a
 * pipe. */
static sono_status hand_out(job *j)
{
    size_t count = 0;
    const sono_shard *shards = leads() ? sono_sharding_shards(j->sharding, &count) : NULL;
    ranks_bytes all = ranks_gather(shards, count * sizeof *shards);
    j->shards = (sono_shard *)all.bytes;
    j->n_shards = all.count / sizeof *shards;

    ranks_bytes c = ranks_gather(&j->config, leads() ? sizeof j->config : 0);
    ranks_bytes text = gather_json(leads() ? cJSON_Duplicate(j->config.json, true) : NULL);
    sono_status status = SONO_OK;
    if (!leads()) {
        const config *theirs = (const config *)c.bytes;
        j->config.file = theirs->file ? j->args->words[0] : NULL;
        memcpy(j->config.folder, theirs->folder, sizeof theirs->folder);
        status = sono_config_parse(&j->config.json, text.bytes, strlen(text.bytes), &j->error);
    }
    free(c.bytes);
    free(text.bytes);
    return status;
}

/* It leaves no graph if this rank has no shard left. */
static sono_status plan_next_shard(job *j)
{
    while (j->next_shard < j->n_shards && j->shards[j->next_shard].rank != ranks_own())
        j->next_shard++;
    if (j->next_shard == j->n_shards)
        return SONO_OK;
    j->shard = &j->shards[j->next_shard++];
    return plan(&j->graph, j, j->shard);
}

static sono_status end_shard(job *j)
{
    sono_status status = in_file(j, sono_graph_finish(j->graph, &j->error));
    cJSON *report = sono_graph_report(j->graph);
    sono_graph_destroy(&j->graph);
    if (!report)
        return status == SONO_OK ? sono_fail_memory(&j->error) : status;
    job_report_drop_lead_in(report, j->shard);
    sono_json_add_number(report, "lead_in", (double)(j->shard->own - j->shard->first));
    sono_json_add(j->reports, NULL, report);
    return status;
}

static sono_status start_shard(job *j, sono_status planned)
{
    sono_status status = planned;
    if (status == SONO_OK && j->graph)
        status = in_file(j, session_start(j->graph, &j->error));
    if (status != SONO_OK)
        sono_graph_destroy(&j->graph);
    return status;
}

/* The ranks exchange their state several times a second, so that all of them learn of a failure or
 * a signal, and drain. Only a failure from before the draining is reported, since that is the first
 * cause. */
static sono_status run_shards(job *j, bool *was_stopped)
{
    enum { N_BUSY, N_FAILED, N_INTERRUPTED, N_COUNTS };
    const double meeting_s = 0.05;
    sono_status status = start_shard(j, SONO_OK);
    for (bool has_heard = false, is_busy = true; is_busy;) {
        if (j->graph && sono_graph_wait(j->graph, meeting_s)) {
            sono_status ended = end_shard(j);
            if (ended == SONO_OK && !*was_stopped)
                ended = start_shard(j, plan_next_shard(j));
            status = has_heard ? status : ended;
        }
        if (j->graph && ranks_count() == 1)
            progress_show(j->graph, *was_stopped);
        int counts[N_COUNTS] = {j->graph != NULL, status != SONO_OK, session_is_interrupted()};
        ranks_sum(counts, N_COUNTS);
        is_busy = counts[N_BUSY];
        has_heard = counts[N_FAILED];
        *was_stopped |= is_busy && (has_heard || counts[N_INTERRUPTED]);
        if (j->graph && *was_stopped)
            sono_graph_stop(j->graph);
    }
    progress_clear();
    return status;
}

static double frames_sent(const cJSON *report)
{
    const cJSON *row;
    cJSON_ArrayForEach(row, sono_json_get(report, "stages"))
    {
        if (sono_json_get(row, "source"))
            return json_number(row, "frames_out");
    }
    return 0;
}

/* Adds one rank's report to the total, and takes ownership of it. */
static void add_rank(job *j, cJSON *total, cJSON *told)
{
    double n_frames = 0, n_lead_in = 0, wall_s = 0;
    const char *device = NULL;
    const cJSON *item;
    cJSON_ArrayForEach(item, sono_json_get(told, "warnings")) { warn_once(j, item->string); }
    cJSON_ArrayForEach(item, sono_json_get(told, "reports"))
    {
        job_report_add(total, item);
        n_frames += frames_sent(item);
        n_lead_in += json_number(item, "lead_in");
        wall_s += json_number(item, "wall_s");
        device = json_text(item, "device");
    }
    if (device)
        sono_json_add_text(told, "device", device);
    cJSON_DeleteItemFromObject(told, "warnings");
    cJSON_DeleteItemFromObject(told, "reports");
    sono_json_add_number(told, "frames", n_frames);
    sono_json_add_number(told, "lead_in", n_lead_in);
    sono_json_add_number(told, "wall_s", wall_s);
    if (wall_s > json_number(total, "wall_s"))
        cJSON_SetNumberHelper(sono_json_get(total, "wall_s"), wall_s);
    sono_json_add(sono_json_get(total, "ranks"), NULL, told);
}

/* NULL on every rank but the leader, and if memory ran out. */
static cJSON *gather_report(job *j)
{
    cJSON *own = cJSON_CreateObject(), *total = leads() ? sono_graph_report(j->whole) : NULL;
    sono_json_add_text(own, "host", j->affinity.host);
    sono_json_add_number(own, "threads", (double)j->affinity.n_threads);
    sono_json_add(own, "warnings", cJSON_Duplicate(j->warnings, true));
    sono_json_add(own, "reports", cJSON_Duplicate(j->reports, true));
    ranks_bytes all = gather_json(own);
    sono_json_add_list(total, "ranks");
    for (char *text = all.bytes; total && text < all.bytes + all.count; text += strlen(text) + 1)
        add_rank(j, total, cJSON_Parse(text));
    free(all.bytes);
    return sono_json_if_built(total);
}

/* Takes ownership of the report. */
static sono_status conclude(job *j, cJSON *report, sono_status status, bool was_stopped)
{
    if (status == SONO_OK && was_stopped)
        status = sono_fail(&j->error, SONO_ERR_IO, NULL, "stopped before the last frame");
    if (status == SONO_OK)
        status = in_file(j, sono_sharding_end(j->sharding, &j->error));
    if (status == SONO_OK && j->passes.second) {
        sono_sharding_destroy(&j->sharding);
        sono_graph_destroy(&j->whole);
        status = job_passes_finish(&j->passes, &j->config, options_for(j, NULL), report, &j->error);
    }
    if (status != SONO_OK)
        sono_json_add_text(report, "error", j->error.message);
    progress_summarise_report(report, status == SONO_OK && j->n_shards);
    if (status == SONO_OK && !j->n_shards && !j->passes.second)
        fputs("no frame is missing\n", stderr);
    sono_error late;
    if (session_write_report(report, j->args, &late) != SONO_OK && status == SONO_OK)
        status = (j->error = late).status;
    return status;
}

static int run(job *j, config_maker *make_config)
{
    affinity_take(&j->affinity, j->args);
    sono_status status = check_same_command(j);
    if (status == SONO_OK && !(j->warnings && j->reports))
        status = sono_fail_memory(&j->error);
    if (status == SONO_OK && leads())
        status = divide(j, make_config);
    if (!agree(j, status) || !agree(j, hand_out(j)) || !agree(j, plan_next_shard(j)))
        return j->error.status == SONO_ERR_DEVICE ? EXIT_FAILED : EXIT_BAD_INPUT;

    bool was_stopped = false;
    status = run_shards(j, &was_stopped);
    if (status != SONO_OK && leads())
        name_rank(j);
    status = agree(j, status) ? SONO_OK : j->error.status;
    cJSON *report = gather_report(j);
    return agree(j, leads() ? conclude(j, report, status, was_stopped) : SONO_OK) ? EXIT_DONE
                                                                                  : EXIT_FAILED;
}

int job_run(config_maker *make_config, const arguments *args)
{
    job j = {.args = args};
    if (ranks_join(&j.error) != SONO_OK) {
        complain(&j.error, EXIT_BAD_INPUT);
        ranks_leave();
        return EXIT_BAD_INPUT;
    }
    session_catch_signals();
    j.warnings = cJSON_CreateObject();
    j.reports = cJSON_CreateArray();
    int exit_status = run(&j, make_config);
    if (exit_status != EXIT_DONE && leads())
        complain(&j.error, exit_status);
    if (exit_status == EXIT_FAILED && j.n_shards && leads())
        print_message("", "finished frames are kept, and --resume makes the rest");
    sono_graph_destroy(&j.graph);
    sono_sharding_destroy(&j.sharding);
    sono_graph_destroy(&j.whole);
    sono_graph_destroy(&j.both_passes);
    job_passes_destroy(&j.passes);
    free(j.shards);
    cJSON_Delete(j.reports);
    cJSON_Delete(j.warnings);
    cJSON_Delete(j.config.json);
    /* The launcher kills the rest as soon as one rank exits with a failure. */
    ranks_sum(&(int){0}, 1);
    ranks_leave();
    return exit_status;
}
