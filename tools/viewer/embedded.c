/* The viewer on a pipeline of the library, for Python. Only libsonopipe has this file. */
#include <stdlib.h>
#include <string.h>

#include "include/sonopipe_python.h"
#include "library/pipeline.h"
#include "tools/viewer/local.h"

static sono_status attach(void *local, sono_graph *graph, sono_error *err)
{
    SONO_TRY(view_local_list_edges(local, graph, err));
    view_local_attach(local, graph);
    return SONO_OK;
}

static void detach(void *local) { view_local_close(local); }

static void destroy(void *context)
{
    view_local *local = context;
    view_local_destroy(&local);
}

static sono_status create(sono_pipeline *p, const char *listen, const char *token, sono_error *err)
{
    /* The server blots the token out, as it would in a command line. */
    char *own_token = token ? strdup(token) : NULL;
    if (token && !own_token)
        return sono_fail_memory(err);
    view_local *local;
    sono_graph_options options = {0};
    sono_status status = view_local_create(
        &local, &options, &(arguments){.view = true, .listen = listen, .token = own_token}, err);
    free(own_token);
    if (status == SONO_OK)
        status = sono_pipeline_watch(
            p, &(sono_watcher){local, options.show, attach, detach, destroy}, err);
    if (status != SONO_OK)
        view_local_destroy(&local);
    return status;
}

sono_status sono_pipeline_view(sono_pipeline *p, const char **json, const char *listen,
                               const char *token, sono_error *err)
{
    if (p->watcher.context && (listen || token))
        return sono_refuse(err, listen ? "listen" : "token", "the viewer is running already");
    if (!p->watcher.context)
        SONO_TRY(create(p, listen, token, err));
    char address[VIEW_ADDRESS_BYTES];
    view_local_address(address, p->watcher.context);
    return sono_pipeline_give_text(p, json, cJSON_CreateString(address), err);
}
