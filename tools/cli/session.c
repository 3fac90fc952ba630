#include "tools/cli/session.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_build.h"
#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/program/console.h"
#include "formats/writers/export.h"
#include "library/catalog.h"
#include "tools/cli/commands.h"
#include "tools/cli/control.h"
#include "tools/cli/progress.h"
#include "tools/cli/saved_settings.h"
#include "tools/cli/set_advice.h"
#include "tools/cli/setup_progress.h"
#include "tools/viewer/local.h"

sono_status config_apply_sets(cJSON *json, const arguments *args, sono_error *err)
{
    SONO_TRY(sono_json_check_built(json, err));
    for (size_t i = 0; i < args->n_sets; i++)
        if (sono_config_set(json, args->sets[i], err) != SONO_OK) {
            sono_error_prefix(err, "--set");
            if (!strstr(err->message, "did you mean"))
                SONO_TRY(set_advice_check(json, args->sets[i], err));
            return err->status;
        }
    for (size_t i = 0; i < args->n_sets; i++)
        SONO_TRY(set_advice_check(json, args->sets[i], err));
    return SONO_OK;
}

sono_status config_load(config *out, const char *file, const arguments *args, sono_error *err)
{
    *out = (config){.file = file};
    if (args->preset || args->variable)
        return sono_refuse(err, args->preset ? "--preset" : "--variable",
                           "is for a recording, and \"%s\" is a config", file);
    sono_config_folder(out->folder, file);
    SONO_TRY(sono_config_read(&out->json, file, err));
    return config_apply_sets(out->json, args, err);
}

/* A config starts with a brace or a comment, which no data format does. Anything that comes through
 * a pipe is a config, and so is anything that is named as one. */
bool config_is_at(const char *path)
{
    sono_file_info entry;
    bool exists = sono_file_inspect_path(&entry, path) == 0;
    if (entry.type != SONO_FILE_REGULAR)
        return exists || strstr(path, ".json");
    char head[256] = {0};
    FILE *file = fopen(path, "rbe");
    const size_t n_read = file ? fread(head, 1, sizeof head - 1, file) : 0;
    if (file)
        fclose(file);
    const char *first = head + strspn(head, " \t\r\n\xef\xbb\xbf");
    const bool is_text = strlen(head) == n_read;
    return sono_path_has_extension(path, ".json") ||
           (is_text && (*first == '{' || !strncmp(first, "//", 2) || !strncmp(first, "/*", 2)));
}

void session_warn(void *context, const char *message)
{
    (void)context;
    flockfile(stderr);
    progress_clear();
    print_message("warning: ", message);
    funlockfile(stderr);
}

const sono_stage_class *config_stage_type(const cJSON *stage)
{
    sono_error unknown;
    return sono_catalog_find(sono_library_catalog(), json_text(stage, "type"), NULL, &unknown);
}

bool config_stage_is_sink(const cJSON *stage)
{
    const sono_stage_class *type = json_text(stage, "type") ? config_stage_type(stage) : NULL;
    return type && type->role == SONO_SINK;
}

sono_status config_set_sinks_aside(config *c, sono_error *err)
{
    c->with_sinks = cJSON_Duplicate(c->json, true);
    if (!c->with_sinks)
        return sono_fail_memory(err);
    cJSON *stages = sono_json_get(c->json, "stages");
    for (cJSON *stage = stages->child, *next; stage; stage = next) {
        next = stage->next;
        if (config_stage_is_sink(stage))
            cJSON_Delete(cJSON_DetachItemViaPointer(stages, stage));
    }
    return SONO_OK;
}

sono_graph_options session_options(const config *c, const arguments *args)
{
    return (sono_graph_options){.catalog = sono_library_catalog(),
                                .folder = *c->folder ? c->folder : NULL,
                                .config_path = c->file,
                                .device = args->device,
                                .n_threads = args->threads,
                                .max_frames = args->frames,
                                .overwrite = args->overwrite,
                                .trace = args->trace,
                                .controlled = args->control || args->view,
                                .announce = setup_progress_announce,
                                .warn = session_warn};
}

sono_status session_blame_file(const config *c, sono_status status, sono_error *err)
{
    if (status != SONO_OK && c->file)
        sono_error_prefix(err, "%s", c->file);
    return status;
}

sono_status session_plan(sono_graph **out, const config *c, const sono_graph_options *options,
                         sono_error *err)
{
    *out = NULL;
    setup_progress_begin();
    sono_status status = sono_graph_create(out, c->json, options, err);
    if (status == SONO_OK)
        status = sono_graph_plan(*out, err);
    setup_progress_end();
    return session_blame_file(c, status, err);
}

sono_status session_start(sono_graph *graph, sono_error *err)
{
    setup_progress_begin();
    sono_status status = sono_graph_start(graph, err);
    setup_progress_end();
    return status;
}

static atomic_bool interrupted;

/* Files are valid at every moment, so a second signal ends the process at once. A signal that
 * closely follows the first counts as the same request, because `timeout` signals the process and
 * then its group. */
static void on_stop(bool is_hang_up)
{
    const double echo_s = 0.05;
    static _Atomic double first_s;
    double none = 0, now_s = sono_now_s();
    interrupted = true;
    if (is_hang_up)
        return;
    if (!atomic_compare_exchange_strong(&first_s, &none, now_s) && now_s > first_s + echo_s)
        _Exit(EXIT_FAILED);
}

static void watch(sono_graph *graph)
{
    const double poll_s = 0.02;
    while (!sono_graph_wait(graph, poll_s)) {
        if (interrupted)
            sono_graph_stop(graph);
        progress_show(graph, interrupted);
    }
    progress_clear();
}

typedef struct {
    const config *config;
    const char *origin;
} saving;

static sono_status save_settings(void *context, char path[PATH_MAX], sono_graph *graph,
                                 sono_error *err)
{
    const saving *s = context;
    SONO_TRY(saved_settings_write(path, s->config, graph, s->origin, err));
    flockfile(stderr);
    progress_clear();
    print_message("the settings are saved as ", path);
    funlockfile(stderr);
    return SONO_OK;
}

static int run_to_end(sono_graph *graph, control *remote, view_local *viewer, const config *c,
                      const arguments *args)
{
    sono_error err;
    control_serve(remote);
    saving settings = {c, args->words[0]};
    view_local_open(viewer, graph, (view_saver){&settings, save_settings});
    watch(graph);
    view_local_close(viewer);
    sono_status status = session_blame_file(c, sono_graph_finish(graph, &err), &err);
    bool any_frames = progress_summarise(graph, status == SONO_OK);
    int exit_status = EXIT_DONE;
    if (status != SONO_OK)
        exit_status =
            complain(&err, status == SONO_ERR_INPUT && !any_frames ? EXIT_BAD_INPUT : EXIT_FAILED);
    if (exit_status != EXIT_BAD_INPUT && session_write_logs(graph, args, &err) != SONO_OK)
        return complain(&err, EXIT_FAILED);
    return exit_status;
}

void session_catch_signals(void) { sono_console_catch_stops(on_stop); }

bool session_is_interrupted(void) { return interrupted; }

int session_run(const config *c, const sono_graph_options *options, const arguments *args)
{
    session_catch_signals();
    sono_graph_options with_viewer = *options;
    sono_graph *graph = NULL;
    view_local *viewer;
    control *remote = NULL;
    sono_error err;
    int exit_status;
    if (view_local_create(&viewer, &with_viewer, args, &err) ||
        session_plan(&graph, c, &with_viewer, &err) || session_check_logs(graph, args, &err) ||
        view_local_list_edges(viewer, graph, &err) || control_create(&remote, args, graph, &err) ||
        session_blame_file(c, session_start(graph, &err), &err))
        exit_status = complain(&err, err.status == SONO_ERR_DEVICE ? EXIT_FAILED : EXIT_BAD_INPUT);
    else
        exit_status = run_to_end(graph, remote, viewer, c, args);
    control_destroy(&remote);
    sono_graph_destroy(&graph);
    view_local_destroy(&viewer);
    return exit_status;
}
