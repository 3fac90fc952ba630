/* If the config does not save the tracks as .h5, they go to a temporary file such as
 * map.png.tracks.job.h5. Only an unfinished job leaves that, so other runs resume from the first
 * frame. */
#include "tools/cli/jobs/sums.h"

#include <string.h>

#include "base/json_build.h"
#include "base/os/path.h"
#include "tools/cli/commands.h"
#include "tools/cli/jobs/job_report.h"

/* The config's stages, and their rows in the report of its plan. */
typedef struct {
    const cJSON *stages, *rows;
} outline;

static const cJSON *row_of(const outline *o, const cJSON *stage)
{
    return job_report_find_row(o->rows, sono_config_stage_name(stage));
}

static bool is_summed(const cJSON *row) { return sono_json_get(row, "summed"); }

static bool takes_summed(const outline *o, const cJSON *row)
{
    return is_summed(job_report_find_row(o->rows, json_text(row, "input")));
}

/* The first stage below a sum that writes a file; NULL if there is none, or if the graph cannot be
 * cut above its sums. */
static const cJSON *find_summed_file(const outline *o)
{
    const cJSON *file = NULL;
    for (const cJSON *stage = o->stages->child; stage; stage = stage->next) {
        const cJSON *row = row_of(o, stage), *input;
        if (!is_summed(row))
            continue;
        cJSON_ArrayForEach(input, sono_json_get(row, "inputs"))
        {
            if (!is_summed(job_report_find_row(o->rows, json_text(input, "name"))))
                return NULL;
        }
        const cJSON *above = job_report_find_row(o->rows, json_text(row, "input"));
        if (sono_json_get(above, "source") || sono_json_get(above, "port_of"))
            return NULL;
        if (!file && config_stage_type(stage)->writes_files && !sono_json_get(row, "idle"))
            file = stage;
    }
    return file;
}

/* The path at which the config itself saves a stage's frames in our own layout, or NULL. */
static const char *find_saved(const outline *o, const char *name)
{
    for (const cJSON *stage = o->stages->child; stage; stage = stage->next) {
        const cJSON *row = row_of(o, stage);
        const char *path = json_text(stage, "path"), *dot = path ? strrchr(path, '.') : NULL;
        if (strcmp(json_text(row, "type"), "save") == 0 && !sono_json_get(row, "idle") &&
            strcmp(json_text(row, "input"), name) == 0 && dot && strcmp(dot, ".h5") == 0)
            return path;
    }
    return NULL;
}

/* Has the first pass store the frames of a stage, and the second play them under its name. A file
 * of the job's own lies beside the output `near`. */
static void hand_over(job_passes *p, const outline *o, const char *name, const cJSON *near)
{
    char own[PATH_MAX], save_name[32];
    const char *path = find_saved(o, name), *near_path = json_text(near, "path");
    if (!path) {
        snprintf(own, sizeof own, "%.*s.%s.job.h5", (int)strcspn(near_path, "{"), near_path, name);
        snprintf(save_name, sizeof save_name, "job_file_%d", cJSON_GetArraySize(p->paths));
        sono_json_add_text(p->paths, NULL, path = own);
        cJSON *save = sono_config_add_stage(p->first, save_name, "save");
        sono_json_add_text(save, "input", name);
        sono_json_add_text(save, "path", path);
        sono_json_add_flag(save, "overwrite", cJSON_IsTrue(sono_json_get(near, "overwrite")));
    }
    sono_json_add_text(sono_config_add_stage(p->second, name, "replay"), "path", path);
}

/* Its input is spelled out, since another stage may now come before it. */
static void copy_stage(cJSON *config_json, const cJSON *stage, const cJSON *row)
{
    cJSON *copy =
        sono_json_add(sono_json_get(config_json, "stages"), NULL, cJSON_Duplicate(stage, true));
    if (!sono_json_get(stage, "input"))
        sono_json_add_text(copy, "input", json_text(row, "input"));
}

static cJSON *copy_without_stages(const cJSON *json)
{
    cJSON *copy = cJSON_Duplicate(json, true);
    cJSON_DeleteItemFromObjectCaseSensitive(copy, "stages");
    sono_json_add_list(copy, "stages");
    return copy;
}

static sono_status split(job_passes *p, const cJSON *json, const outline *o, const cJSON *near,
                         sono_error *err)
{
    *p = (job_passes){copy_without_stages(json), copy_without_stages(json), cJSON_CreateArray()};
    for (const cJSON *stage = o->stages->child; stage; stage = stage->next)
        if (!is_summed(row_of(o, stage)))
            sono_json_add(sono_json_get(p->first, "stages"), NULL, cJSON_Duplicate(stage, true));
    for (const cJSON *stage = o->stages->child; stage; stage = stage->next) {
        const cJSON *row = row_of(o, stage);
        if (!is_summed(row))
            continue;
        const char *input = json_text(row, "input");
        if (!takes_summed(o, row) &&
            !job_report_find_row(sono_json_get(p->second, "stages"), input))
            hand_over(p, o, input, near);
        copy_stage(p->second, stage, row);
    }
    SONO_TRY(sono_json_check_built(p->first, err));
    SONO_TRY(sono_json_check_built(p->second, err));
    return sono_json_check_built(p->paths, err);
}

sono_status job_passes_create(job_passes *out, const cJSON *json, sono_graph *whole,
                              sono_error *err)
{
    cJSON *report = sono_graph_report(whole);
    if (!report)
        return sono_fail_memory(err);
    const outline o = {sono_json_get(json, "stages"), sono_json_get(report, "stages")};
    const cJSON *near = find_summed_file(&o);
    sono_status status = near ? split(out, json, &o, near, err) : SONO_OK;
    cJSON_Delete(report);
    return status;
}

void job_passes_destroy(job_passes *passes)
{
    cJSON_Delete(passes->first);
    cJSON_Delete(passes->second);
    cJSON_Delete(passes->paths);
    *passes = (job_passes){0};
}

static sono_status run_to_end(sono_graph *graph, const config *c, sono_error *err)
{
    const double look_s = 0.05;
    bool was_stopped = false;
    SONO_TRY(session_blame_file(c, sono_graph_start(graph, err), err));
    while (!sono_graph_wait(graph, look_s))
        if ((was_stopped = session_is_interrupted()))
            sono_graph_stop(graph);
    SONO_TRY(session_blame_file(c, sono_graph_finish(graph, err), err));
    return was_stopped ? sono_fail(err, SONO_ERR_IO, NULL, "stopped before the last frame")
                       : SONO_OK;
}

static void add_summed_rows(cJSON *report, sono_graph *graph)
{
    cJSON *own = sono_graph_report(graph), *row, *wall_s = sono_json_get(report, "wall_s");
    cJSON_ArrayForEach(row, sono_json_get(own, "stages"))
    {
        if (is_summed(row))
            sono_json_add(sono_json_get(report, "stages"), NULL, cJSON_Duplicate(row, true));
    }
    if (own && wall_s)
        cJSON_SetNumberHelper(wall_s, wall_s->valuedouble + json_number(own, "wall_s"));
    cJSON_Delete(own);
}

sono_status job_passes_finish(const job_passes *passes, const config *c, sono_graph_options options,
                              cJSON *report, sono_error *err)
{
    config second = *c;
    sono_graph *graph;
    second.json = passes->second;
    /* The job has checked its outputs: they are its own, or may be replaced. */
    options.overwrite = true;
    options.max_frames = 0;
    sono_status status = session_plan(&graph, &second, &options, err);
    if (status == SONO_OK) {
        status = run_to_end(graph, c, err);
        add_summed_rows(report, graph);
    }
    sono_graph_destroy(&graph);
    for (const cJSON *item = passes->paths->child; item && status == SONO_OK; item = item->next) {
        char path[2 * PATH_MAX + 1];
        bool is_relative = *c->folder && !sono_path_is_absolute(item->valuestring);
        snprintf(path, sizeof path, "%s%s%s", is_relative ? c->folder : "", is_relative ? "/" : "",
                 item->valuestring);
        int errnum = sono_path_remove(path);
        status = errnum ? sono_fail_errno(err, errnum, "path", path) : SONO_OK;
    }
    return status;
}
