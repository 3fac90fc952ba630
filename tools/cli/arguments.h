/* The command line. */
#ifndef SONO_TOOLS_CLI_ARGUMENTS_H
#define SONO_TOOLS_CLI_ARGUMENTS_H

#include <stdio.h>

#include "base/error.h"

/* The values of a flag that may be repeated. */
typedef struct {
    const char **texts;
    size_t n;
} flag_values;

typedef struct {
    char **words; /* those that are not flags */
    size_t n_words;
    const char **sets;
    size_t n_sets;
    flag_values made; /* those of the sets that are not in argv */
    const char *device, *report, *trace, *output, *variable, *buffer, *variant, *dump;
    const char *control, *allow_users, *listen, *token, *preset;
    const char **plugins;
    size_t n_plugins;
    size_t frames, threads, group, transmits, sweep, seed;
    double rate_hz, seconds, f_number;
    bool help, overwrite, resume, print_config, json, schema, rf, all, shm, loop, view;

    /* Of measure and focus. */
    flag_values points, regions;
    const char *key, *range, *map;
    size_t frame;
    double radius_m;
    const char *view_name, *within;
    double drop_db, threshold_db;
    bool indications;
    bool fixed_waves;
} arguments;

/* argv[0] is the subcommand; `allowed` lists its flags' names, separated by spaces. The caller
 * calls arguments_free, after a failure too. */
sono_status arguments_parse(arguments *out, int argc, char **argv, const char *allowed,
                            sono_error *err);
void arguments_free(arguments *args);

/* Reads finite numbers with commas between them, and gives their count; 0 if the text is anything
 * else, or has more than n_most. */
size_t arguments_numbers(double *out, size_t n_most, const char *text);

void arguments_print_flags(FILE *to, const char *allowed);

#endif
