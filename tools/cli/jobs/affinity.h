/* Chooses a rank's device and its number of threads. */
#ifndef SONO_TOOLS_CLI_JOBS_AFFINITY_H
#define SONO_TOOLS_CLI_JOBS_AFFINITY_H

#include "tools/cli/arguments.h"

typedef struct {
    char host[72], device[64];
    size_t n_threads;
} affinity;

/* Every rank calls it before starting any thread. It keeps an explicit --threads or cuda:N. */
void affinity_take(affinity *out, const arguments *args);

#endif
