/* The subcommands. Each returns the exit status. */
#ifndef SONO_TOOLS_CLI_COMMANDS_H
#define SONO_TOOLS_CLI_COMMANDS_H

#include "base/json.h"
#include "tools/cli/arguments.h"

enum { EXIT_DONE, EXIT_FAILED, EXIT_BAD_INPUT };

int command_run(const arguments *args);
int command_replay(const arguments *args);
int command_info(const arguments *args);
int command_check(const arguments *args);
int command_verify(const arguments *args);
int command_measure(const arguments *args);
int command_focus(const arguments *args);
int command_stages(const arguments *args);
int command_send(const arguments *args);
int command_view(const arguments *args);
int command_bench(const arguments *args);

/* One line on standard error. It may quote files and producers, so control codes become '?'. */
void print_message(const char *kind, const char *message);

/* Prints the error and returns exit_status. */
int complain(const sono_error *err, int exit_status);

/* NAN if there is none. */
static inline double json_number(const cJSON *object, const char *key)
{
    return cJSON_GetNumberValue(sono_json_get(object, key));
}

/* NULL if there is none. */
static inline const char *json_text(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(sono_json_get(object, key));
}

/* Prints and deletes json, which may be NULL from a failed allocation. */
sono_status print_json(FILE *to, cJSON *json, sono_error *err);

#endif
