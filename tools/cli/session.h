/* Running a graph from the command line: signals, the progress line, the report. */
#ifndef SONO_TOOLS_CLI_SESSION_H
#define SONO_TOOLS_CLI_SESSION_H

#include "pipeline/engine.h"
#include "tools/cli/arguments.h"

/* A config, and what its errors and paths refer to. */
typedef struct {
    cJSON *json;
    cJSON *with_sinks; /* NULL unless config_set_sinks_aside has kept the whole config here */
    const char *file;  /* NULL if it was made here */
    char folder[PATH_MAX];
} config;

/* Reads the file and applies --set. The caller deletes out->json, after a failure too. */
sono_status config_load(config *out, const char *file, const arguments *args, sono_error *err);
sono_status config_apply_sets(cJSON *json, const arguments *args, sono_error *err);

/* Whether the path names a config, and not a recording. */
bool config_is_at(const char *path);

/* Removes the sinks from c->json, for a run that only shows. The caller deletes c->with_sinks. */
sono_status config_set_sinks_aside(config *c, sono_error *err);

/* Fills a zeroed config with the default graph for the file that the arguments name. With --view
 * and no --output, its sinks are set aside. */
sono_status replay_config(config *c, const arguments *args, sono_error *err);

/* Fills a zeroed config from the config that the arguments name, or with the default graph of a
 * recording, less its picture. */
sono_status config_of_either(config *c, const arguments *args, sono_error *err);

/* Returns the type of a stage in a config that has been checked. */
const sono_stage_class *config_stage_type(const cJSON *stage);
bool config_stage_is_sink(const cJSON *stage);

/* Makes options from the flags. They include every stage type, and send warnings to standard
 * error. */
sono_graph_options session_options(const config *c, const arguments *args);

void session_warn(void *context, const char *message);

/* Returns the status. If it is a failure, the config's file name is put before the message. */
sono_status session_blame_file(const config *c, sono_status status, sono_error *err);

/* Creates and plans; errors name the config's file. The caller destroys *out, after a failure too.
 */
sono_status session_plan(sono_graph **out, const config *c, const sono_graph_options *options,
                         sono_error *err);

/* Starts a planned graph, which counts as set-up as planning does. */
sono_status session_start(sono_graph *graph, sono_error *err);

/* The files of --report and --trace: whether they may be written, and writing them. */
sono_status session_check_logs(const sono_graph *graph, const arguments *args, sono_error *err);
sono_status session_write_logs(sono_graph *graph, const arguments *args, sono_error *err);

/* Takes ownership of the report. */
sono_status session_write_report(cJSON *report, const arguments *args, sono_error *err);

/* After this, the first Ctrl-C or request to terminate only sets a flag, and a second ends the
 * process. A closed terminal only ever sets the flag. */
void session_catch_signals(void);
bool session_is_interrupted(void);

/* Runs it to its end, with the viewer if --view asks for it, and returns the exit status. */
int session_run(const config *c, const sono_graph_options *options, const arguments *args);

#endif
