/* A public pipeline's life, and its options and reports as text. */
#include "library/pipeline.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/clock.h"
#include "base/os/path.h"
#include "include/sonopipe_python.h"
#include "library/catalog.h"
#include "stages/default_graph.h"

static void keep_warning(void *pipeline, const char *message)
{
    sono_pipeline *p = pipeline;
    pthread_mutex_lock(&p->lock);
    bool is_new = p->n_warnings < SONO_MAX_WARNINGS;
    for (size_t i = 0; i < p->n_warnings && is_new; i++)
        is_new = strcmp(p->warnings[i], message) != 0;
    if (is_new && (p->warnings[p->n_warnings] = strdup(message)))
        p->n_warnings++;
    pthread_mutex_unlock(&p->lock);
}

const char *sono_pipeline_warning(sono_pipeline *p)
{
    free(p->warning);
    pthread_mutex_lock(&p->lock);
    p->warning = p->n_warnings ? p->warnings[0] : NULL;
    if (p->warning)
        memmove(p->warnings, p->warnings + 1, --p->n_warnings * sizeof *p->warnings);
    pthread_mutex_unlock(&p->lock);
    return p->warning;
}

sono_status sono_pipeline_blame_file(const sono_pipeline *p, sono_status status, sono_error *err)
{
    if (status != SONO_OK && p->file)
        sono_error_prefix(err, "%s", p->file);
    return status;
}

/* A source that needs no array is planned at once, so that its faults show early. */
static sono_status create_graph(sono_graph **out, const sono_pipeline *p, const cJSON *config,
                                sono_error *err)
{
    SONO_TRY(sono_pipeline_blame_file(p, sono_graph_create(out, config, &p->options, err), err));
    sono_graph_ends ends = sono_graph_describe_ends(*out);
    sono_status status =
        ends.n_sources > 1
            ? sono_refuse(err, "stages", "a pipeline has one source, not %zu", ends.n_sources)
        : ends.is_pushed ? SONO_OK
                         : sono_graph_plan(*out, err);
    if (status != SONO_OK)
        sono_graph_destroy(out);
    return sono_pipeline_blame_file(p, status, err);
}

sono_status sono_pipeline_need_graph(sono_pipeline *p, sono_error *err)
{
    return p->graph ? SONO_OK : create_graph(&p->graph, p, p->config, err);
}

static sono_status start_over_unless_ok(sono_pipeline *p, sono_status status, sono_error *err)
{
    if (status != SONO_OK) {
        sono_graph_destroy(&p->graph);
        p->is_planned = false;
    }
    return sono_pipeline_blame_file(p, status, err);
}

sono_status sono_pipeline_plan(sono_pipeline *p, const sono_array *frames, sono_error *err)
{
    SONO_TRY(sono_pipeline_need_graph(p, err));
    if (!sono_graph_describe_ends(p->graph).is_pushed || p->is_planned)
        return SONO_OK;
    if (!frames)
        return sono_refuse(err, NULL, "the source is push, and has been given no frame yet");
    p->is_planned = true;
    return start_over_unless_ok(p, sono_graph_plan_for(p->graph, frames, err), err);
}

sono_status sono_pipeline_start(sono_pipeline *p, const sono_array *frames, sono_error *err)
{
    if (p->is_started)
        return SONO_OK;
    if (p->is_finished)
        return sono_fail(err, SONO_END, NULL, "the stream has ended");
    SONO_TRY(sono_pipeline_plan(p, frames, err));
    SONO_TRY(start_over_unless_ok(p, sono_graph_start(p->graph, err), err));
    p->is_started = true;
    return p->watcher.context ? p->watcher.attach(p->watcher.context, p->graph, err) : SONO_OK;
}

sono_status sono_pipeline_watch(sono_pipeline *p, const sono_watcher *watcher, sono_error *err)
{
    pthread_mutex_lock(&p->lock);
    sono_status status = p->is_started ? watcher->attach(watcher->context, p->graph, err) : SONO_OK;
    if (status == SONO_OK)
        p->watcher = *watcher;
    pthread_mutex_unlock(&p->lock);
    return status;
}

static bool copy_text(const char **to, const char *text)
{
    *to = text ? strdup(text) : NULL;
    return *to || !text;
}

static sono_status fill(sono_pipeline *p, const char *text, const char *file,
                        const sono_options *given, sono_error *err)
{
    p->options = (sono_graph_options){.catalog = sono_library_catalog(),
                                      .n_threads = given->n_threads,
                                      .max_frames = given->max_frames,
                                      .overwrite = given->overwrite,
                                      .controlled = true,
                                      .pulls = true,
                                      .show = sono_pipeline_show,
                                      .warn = keep_warning,
                                      .context = p};
    if (!text && !file)
        return sono_refuse(err, NULL, "need a config, got NULL");
    SONO_TRY(file ? sono_config_read(&p->config, file, err)
                  : sono_config_parse(&p->config, text, strlen(text), err));
    char folder[PATH_MAX];
    if (!copy_text(&p->options.device, given->device) ||
        !copy_text(&p->options.output, given->output) || !copy_text((const char **)&p->file, file))
        return sono_fail_memory(err);
    /* Files open later, and the program may have moved by then. */
    p->options.config_path = file ? sono_path_create_canonical(file) : NULL;
    if (given->folder || !file)
        snprintf(folder, sizeof folder, "%s", given->folder ? given->folder : ".");
    else
        sono_config_folder(folder, file);
    p->options.folder = sono_path_create_canonical(*folder ? folder : ".");
    if (!p->options.folder)
        return sono_fail_errno(err, errno, "folder", folder);
    return sono_pipeline_need_graph(p, err);
}

static sono_status open_either(sono_pipeline **out, const char *text, const char *file,
                               const sono_options *options, sono_error *err)
{
    sono_pipeline *p = *out = calloc(1, sizeof *p);
    if (!p)
        return sono_fail_memory(err);
    pthread_mutex_init(&p->lock, NULL);
    sono_cond_init(&p->answered);
    sono_status status = fill(p, text, file, options ? options : &(sono_options){0}, err);
    if (status != SONO_OK)
        sono_pipeline_close(out);
    return status;
}

sono_status sono_pipeline_open(sono_pipeline **out, const char *config_json,
                               const sono_options *options, sono_error *err)
{
    return open_either(out, config_json, NULL, options, err);
}

sono_status sono_pipeline_open_file(sono_pipeline **out, const char *path,
                                    const sono_options *options, sono_error *err)
{
    return open_either(out, NULL, path, options, err);
}

sono_status sono_pipeline_finish(sono_pipeline *p, sono_error *err)
{
    p->is_finished = true;
    if (!p->is_started)
        return SONO_OK;
    sono_graph_stop(p->graph);
    return sono_pipeline_blame_file(p, sono_graph_finish(p->graph, err), err);
}

void sono_pipeline_close(sono_pipeline **pipeline)
{
    sono_pipeline *p = *pipeline;
    if (!p)
        return;
    if (p->watcher.context)
        p->watcher.detach(p->watcher.context);
    sono_graph_destroy(&p->graph);
    if (p->watcher.context)
        p->watcher.destroy(p->watcher.context);
    while (sono_pipeline_warning(p))
        continue;
    cJSON_Delete(p->config);
    cJSON_free(p->text);
    free(p->peeked.array.data);
    free(p->stamps);
    free(p->asked);
    free(p->file);
    free((char *)p->options.device);
    free((char *)p->options.output);
    free((char *)p->options.folder);
    free((char *)p->options.config_path);
    pthread_cond_destroy(&p->answered);
    pthread_mutex_destroy(&p->lock);
    free(p);
    *pipeline = NULL;
}

static sono_status edit(cJSON *config, const cJSON *changes, sono_error *err)
{
    if (!cJSON_IsObject(changes))
        return sono_json_mismatch(err, "set", "an object, as in {\"das.f_number\": 1.5}", changes);
    for (const cJSON *value = changes->child; value; value = value->next)
        if (sono_config_put(config, value->string, value, err) != SONO_OK) {
            sono_error_prefix(err, "%.200s", value->string);
            return err->status;
        }
    return SONO_OK;
}

/* Takes `config`, an edited copy of the pipeline's. `status` tells how the edit went. */
static sono_status replace_config(sono_pipeline *p, cJSON *config, sono_status status,
                                  sono_error *err)
{
    sono_graph *graph = NULL;
    if (status == SONO_OK)
        status = create_graph(&graph, p, config, err);
    if (status != SONO_OK) {
        cJSON_Delete(config);
        return status;
    }
    sono_pipeline_drop_fields(p, SONO_OK); /* their offsets may no longer hold */
    sono_graph_destroy(&p->graph);
    cJSON_Delete(p->config);
    p->graph = graph;
    p->config = config;
    p->is_planned = false;
    return SONO_OK;
}

static sono_status set_before_start(sono_pipeline *p, const cJSON *changes, sono_error *err)
{
    cJSON *config = cJSON_Duplicate(p->config, true);
    return config ? replace_config(p, config, edit(config, changes, err), err)
                  : sono_fail_memory(err);
}

sono_status sono_pipeline_replan(sono_pipeline *p, const char *stage, const char *key,
                                 const cJSON *value, const sono_array *frames, sono_error *err)
{
    cJSON *before = p->config, *config = cJSON_Duplicate(before, true);
    if (!config)
        return sono_fail_memory(err);
    cJSON *changed = sono_json_get(config, "stages")->child;
    while (strcmp(sono_config_stage_name(changed), stage) != 0)
        changed = changed->next;
    sono_graph_destroy(&p->graph);
    p->is_planned = false;
    p->config = config;
    bool failed = sono_json_put(changed, key, cJSON_Duplicate(value, true), err) ||
                  sono_pipeline_plan(p, frames, err);
    p->config = failed ? before : config;
    cJSON_Delete(failed ? config : before);
    return failed ? err->status : SONO_OK;
}

static sono_status add_imaging(sono_pipeline *p, const cJSON *keys, const sono_array *frames,
                               sono_error *err)
{
    if (keys && !cJSON_IsObject(keys))
        return sono_json_mismatch(err, "keys", "an object, as in {\"f_number\": 1.5}", keys);
    if (p->is_started)
        return sono_refuse(err, NULL, "stages cannot be added once frames flow");
    SONO_TRY(sono_pipeline_plan(p, frames, err));
    cJSON *config = cJSON_Duplicate(p->config, true);
    if (!config)
        return sono_fail_memory(err);
    sono_status status = sono_add_imaging_stages(sono_json_get(config, "stages"),
                                                 sono_graph_format(p->graph, NULL), keys, err);
    return replace_config(p, config, status, err);
}

sono_status sono_pipeline_add_imaging(sono_pipeline *p, const char *keys_json,
                                      const sono_array *frames, sono_error *err)
{
    cJSON *keys = NULL;
    if (keys_json)
        SONO_TRY(sono_config_parse(&keys, keys_json, strlen(keys_json), err));
    sono_status status = add_imaging(p, keys, frames, err);
    cJSON_Delete(keys);
    return status;
}

sono_status sono_pipeline_set(sono_pipeline *p, const char *changes_json, sono_error *err)
{
    cJSON *changes;
    SONO_TRY(sono_config_parse(&changes, changes_json, strlen(changes_json), err));
    sono_status status =
        p->is_started ? sono_graph_set(p->graph, changes, err) : set_before_start(p, changes, err);
    cJSON_Delete(changes);
    return status;
}

sono_status sono_pipeline_give_text(sono_pipeline *p, const char **out, cJSON *value,
                                    sono_error *err)
{
    cJSON_free(p->text);
    *out = p->text = value ? cJSON_PrintUnformatted(value) : NULL;
    cJSON_Delete(value);
    return *out ? SONO_OK : sono_fail_memory(err);
}

sono_status sono_pipeline_get(sono_pipeline *p, const char **json, const char *key, sono_error *err)
{
    cJSON *value;
    SONO_TRY(sono_pipeline_need_graph(p, err));
    SONO_TRY(sono_graph_get(&value, p->graph, key, err));
    return sono_pipeline_give_text(p, json, value, err);
}

sono_status sono_pipeline_describe(sono_pipeline *p, const char **json, const char *stage,
                                   sono_error *err)
{
    cJSON *value;
    SONO_TRY(sono_pipeline_plan(p, NULL, err));
    SONO_TRY(sono_graph_describe(&value, p->graph, stage, err));
    return sono_pipeline_give_text(p, json, value, err);
}

sono_status sono_pipeline_report(sono_pipeline *p, const char **json, sono_error *err)
{
    SONO_TRY(sono_pipeline_need_graph(p, err));
    return sono_pipeline_give_text(p, json, sono_graph_report(p->graph), err);
}

void sono_pipeline_forgo_peeks(sono_pipeline *p) { p->options.show = NULL; }

double sono_pipeline_memory_share(const sono_pipeline *p)
{
    return p->graph ? sono_graph_memory_share(p->graph) : 0;
}
