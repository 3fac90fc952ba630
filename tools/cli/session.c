#include "tools/cli/session.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_build.h"
#include "base/os/clock.h"
#include "base/os/program/console.h"
#include "library/catalog.h"
#include "tools/cli/commands.h"
#include "tools/cli/control.h"
#include "tools/cli/progress.h"
#include "tools/viewer/local.h"

sono_status config_apply_sets(cJSON *json, const arguments *args, sono_error *err)
{
    SONO_TRY(sono_json_check_built(json, err));
    for (size_t i = 0; i < args->n_sets; i++)
        if (sono_config_set(json, args->sets[i], err) != SONO_OK) {
            sono_error_prefix(err, "--set");
            return err->status;
        }
    return SONO_OK;
}

sono_status config_load(config *out, const char *file, const arguments *args, sono_error *err)
{
    *out = (config){.file = file};
    sono_config_folder(out->folder, file);
    SONO_TRY(sono_config_read(&out->json, file, err));
    return config_apply_sets(out->json, args, err);
}

void session_warn(void *context, const char *message)
{
    (void)context;
    progress_clear();
    print_message("warning: ", message);
}

const sono_stage_class *config_stage_type(const cJSON *stage)
{
    sono_error unknown;
    return sono_catalog_find(sono_library_catalog(), json_text(stage, "type"), NULL, &unknown);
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
    SONO_TRY(session_blame_file(c, sono_graph_create(out, c->json, options, err), err));
    return session_blame_file(c, sono_graph_plan(*out, err), err);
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

static int run_to_end(sono_graph *graph, control *remote, view_local *viewer, const config *c,
                      const arguments *args)
{
    sono_error err;
    control_serve(remote);
    view_local_open(viewer, graph);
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
        session_blame_file(c, sono_graph_start(graph, &err), &err))
        exit_status = complain(&err, err.status == SONO_ERR_DEVICE ? EXIT_FAILED : EXIT_BAD_INPUT);
    else
        exit_status = run_to_end(graph, remote, viewer, c, args);
    control_destroy(&remote);
    sono_graph_destroy(&graph);
    view_local_destroy(&viewer);
    return exit_status;
}
