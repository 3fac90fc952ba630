/* sonopipe run and sonopipe check */
#include "tools/cli/commands.h"
#include "tools/cli/jobs/job.h"

static sono_status load_named(config *c, const arguments *args, sono_error *err)
{
    return config_load(c, args->words[0], args, err);
}

int command_run(const arguments *args)
{
    if (job_is_wanted(args))
        return job_run(load_named, args);
    config c;
    sono_error err;
    int status;
    if (load_named(&c, args, &err) == SONO_OK) {
        sono_graph_options options = session_options(&c, args);
        status = session_run(&c, &options, args);
    } else {
        status = complain(&err, EXIT_BAD_INPUT);
    }
    cJSON_Delete(c.json);
    return status;
}

int command_check(const arguments *args)
{
    config c = {0};
    sono_error err;
    sono_graph *graph = NULL;
    sono_status status = config_of_either(&c, args, &err);
    sono_graph_options options = session_options(&c, args);
    if (status == SONO_OK)
        status = session_plan(&graph, &c, &options, &err);
    if (status == SONO_OK)
        sono_graph_print_plan(graph, stdout);
    sono_graph_destroy(&graph);
    cJSON_Delete(c.json);
    return status == SONO_OK ? EXIT_DONE : complain(&err, EXIT_BAD_INPUT);
}
