/* A rank's part of its machine. */
#ifndef SONO_TOOLS_CLI_JOBS_AFFINITY_H
#define SONO_TOOLS_CLI_JOBS_AFFINITY_H

#include "tools/cli/arguments.h"

typedef struct {
    char host[72], device[64];
    size_t n_threads;
} affinity;

/* Every rank calls it, before it has threads of its own. --threads and cuda:N hold as given. */
void affinity_take(affinity *out, const arguments *args);

#endif
