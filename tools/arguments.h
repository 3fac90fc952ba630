/* The command line. */
#ifndef SONO_TOOLS_ARGUMENTS_H
#define SONO_TOOLS_ARGUMENTS_H

#include <stdio.h>

#include "base/error.h"

typedef struct {
    char **words; /* those that are not flags */
    size_t n_words;
    const char **sets;
    size_t n_sets;
    const char *device, *report, *trace, *output, *variable, *buffer, *variant, *dump;
    const char *control, *listen, *token;
    const char **plugins;
    size_t n_plugins;
    size_t frames, threads, group, transmits;
    double rate_hz, seconds;
    bool help, overwrite, print_config, json, schema, rf, all, shm, loop, view;
} arguments;

/* argv[0] is the subcommand; `allowed` lists its flags' names, separated by spaces. The caller
 * frees out->sets. */
sono_status arguments_parse(arguments *out, int argc, char **argv, const char *allowed,
                            sono_error *err);

void arguments_print_flags(FILE *to, const char *allowed);

#endif
