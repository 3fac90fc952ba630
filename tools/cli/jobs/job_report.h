/* One report for a job, from those of its shards. */
#ifndef SONO_TOOLS_CLI_JOBS_JOB_REPORT_H
#define SONO_TOOLS_CLI_JOBS_JOB_REPORT_H

#include "base/json.h"
#include "pipeline/job.h"

/* Removes the lead-in from a shard's report. Those frames belong to the shard before it. */
void job_report_drop_lead_in(cJSON *report, const sono_shard *shard);

/* Adds a report to that of the frames before it: counts and busy times are summed, and the longer
 * latency is kept. */
void job_report_add(cJSON *total, const cJSON *report);

/* The object of this name in a list, or NULL. */
cJSON *job_report_find_row(const cJSON *rows, const char *name);

#endif
