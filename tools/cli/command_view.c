/* sonopipe view: a recording, a config or a tap in a browser. */
#include <string.h>

#include "base/os/path.h"
#include "tools/cli/commands.h"
#include "tools/cli/session.h"
#include "tools/viewer/remote.h"

/* HOST:PORT counts too, so that the error can say what it lacks. */
static bool is_endpoint(const char *word)
{
    const char *colon = strrchr(word, ':');
    return strstr(word, "://") ||
           (colon && !colon[1 + strspn(colon + 1, "0123456789")] && !sono_path_exists(word));
}

static int view_tap(const arguments *args)
{
    sono_error err;
    if (args->n_sets || args->preset || args->variable || strcmp(args->device, "auto") != 0 ||
        args->threads || args->frames) {
        sono_error_set(&err, SONO_ERR_INPUT, NULL,
                       "--set, --preset, --device, --threads and --frames are for a file; a tap "
                       "shows what its pipeline makes");
        return complain(&err, EXIT_BAD_INPUT);
    }
    view_remote *viewer;
    session_catch_signals();
    sono_status status = view_remote_create(&viewer, args->words[0], args, &err);
    while (status == SONO_OK && !session_is_interrupted())
        view_remote_receive(viewer);
    view_remote_destroy(&viewer);
    return status == SONO_OK ? EXIT_DONE : complain(&err, EXIT_BAD_INPUT);
}

static sono_status load_without_sinks(config *c, const arguments *args, sono_error *err)
{
    SONO_TRY(config_load(c, args->words[0], args, err));
    /* The config is checked whole, so that its errors are the same as for run. */
    sono_graph *graph = NULL;
    const sono_graph_options options = session_options(c, args);
    sono_status status = sono_graph_create(&graph, c->json, &options, err);
    sono_graph_destroy(&graph);
    SONO_TRY(session_blame_file(c, status, err));
    SONO_TRY(config_set_sinks_aside(c, err));
    if (!cJSON_Compare(c->json, c->with_sinks, true))
        print_message("", "view writes and publishes nothing; `run CONFIG --view` also runs the "
                          "config's outputs");
    return SONO_OK;
}

static int view_config(const arguments *args)
{
    config c = {0};
    sono_error err;
    int status;
    if (load_without_sinks(&c, args, &err) == SONO_OK) {
        const sono_graph_options options = session_options(&c, args);
        status = session_run(&c, &options, args);
    } else {
        status = complain(&err, EXIT_BAD_INPUT);
    }
    cJSON_Delete(c.with_sinks);
    cJSON_Delete(c.json);
    return status;
}

int command_view(const arguments *args)
{
    if (is_endpoint(args->words[0]))
        return view_tap(args);
    arguments viewed = *args;
    viewed.view = true;
    return config_is_at(args->words[0]) ? view_config(&viewed) : command_replay(&viewed);
}
