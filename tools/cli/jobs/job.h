/* Running a graph in shards: under mpirun, or with --resume. */
#ifndef SONO_TOOLS_CLI_JOBS_JOB_H
#define SONO_TOOLS_CLI_JOBS_JOB_H

#include "tools/cli/session.h"

bool job_is_wanted(const arguments *args);

/* Fills a zeroed config, whose json the caller deletes after a failure too. */
typedef sono_status config_maker(config *c, const arguments *args, sono_error *err);

/* Returns the exit status, which is the same on every rank. */
int job_run(config_maker *make_config, const arguments *args);

#endif
