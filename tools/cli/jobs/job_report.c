/* Each entry of `ranks` has its host, device, threads, frames, lead_in and wall_s. The job's
 * wall_s and latency_s are the longest of any rank, and the stages' counts are sums. The lead-in
 * counts only in busy_s and in sparse rows. */
#include "tools/cli/jobs/job_report.h"

#include <math.h>
#include <string.h>

#include "base/json_build.h"
#include "pipeline/node/metrics.h"
#include "tools/cli/commands.h"

static const char *const tables[] = {"stages", "added_stages"};

static void drop_earlier_gaps(cJSON *row, double own_sequence)
{
    cJSON *gaps = sono_json_get(row, "gaps");
    while (gaps && gaps->child && gaps->child->child->next->valuedouble < own_sequence)
        cJSON_DeleteItemFromArray(gaps, 0);
    if (gaps && gaps->child)
        cJSON_SetNumberHelper(gaps->child->child,
                              fmax(gaps->child->child->valuedouble, own_sequence));
    else
        cJSON_DeleteItemFromObject(row, "gaps");
}

void job_report_drop_lead_in(cJSON *report, const sono_shard *shard)
{
    static const char *const counts[] = {"frames_in", "frames_out"};
    static const char *const skipped[] = {"frames_in", "dropped"};
    for (size_t t = 0; t < SONO_COUNT(tables); t++) {
        cJSON *row;
        cJSON_ArrayForEach(row, sono_json_get(report, tables[t]))
        {
            if (sono_json_get(row, "sparse") || sono_json_get(row, "watches"))
                continue;
            double n_skipped = (double)shard->n_skipped_before;
            double n = fmin((double)(shard->own - shard->first) - n_skipped,
                            json_number(row, "frames_out"));
            for (size_t i = 0; sono_json_get(row, "source") && i < SONO_COUNT(skipped); i++)
                cJSON_SetNumberValue(sono_json_get(row, skipped[i]),
                                     fmax(json_number(row, skipped[i]) - n_skipped, 0));
            for (size_t i = 0; i < SONO_COUNT(counts); i++)
                cJSON_SetNumberValue(sono_json_get(row, counts[i]),
                                     json_number(row, counts[i]) - n);
            drop_earlier_gaps(row, shard->own ? (double)shard->own_sequence : 0);
        }
    }
}

static void add_rows(cJSON *total, const cJSON *rows);

static void add_member(cJSON *row, const cJSON *member)
{
    const char *key = member->string;
    cJSON *sum = sono_json_get(row, key);
    if (!sum) {
        sono_json_add(row, key, cJSON_Duplicate(member, true));
    } else if (strcmp(key, "inputs") == 0) {
        add_rows(sum, member);
    } else if (strcmp(key, "gaps") == 0) {
        int n_free = SONO_MAX_GAPS - cJSON_GetArraySize(sum);
        for (const cJSON *gap = member->child; gap && n_free-- > 0; gap = gap->next)
            sono_json_add(sum, NULL, cJSON_Duplicate(gap, true));
    } else if (strcmp(key, "disk_left_s") == 0) {
        cJSON_SetNumberHelper(sum, 1 / (1 / sum->valuedouble + 1 / member->valuedouble));
    } else if (cJSON_IsNumber(sum) && strcmp(key, "depth") != 0 &&
               strcmp(key, "frames_expected") != 0) {
        cJSON_SetNumberHelper(sum, sum->valuedouble + member->valuedouble);
    }
}

cJSON *job_report_find_row(const cJSON *rows, const char *name)
{
    for (cJSON *row = rows ? rows->child : NULL; row && name; row = row->next)
        if (json_text(row, "name") && strcmp(json_text(row, "name"), name) == 0)
            return row;
    return NULL;
}

/* The planner adds different stages on different devices, so the ranks' rows may differ. */
static void add_rows(cJSON *total, const cJSON *rows)
{
    for (const cJSON *row = rows && total ? rows->child : NULL; row; row = row->next) {
        cJSON *sum = job_report_find_row(total, json_text(row, "name"));
        if (!sum)
            sono_json_add(total, NULL, cJSON_Duplicate(row, true));
        for (const cJSON *member = row->child; sum && member; member = member->next)
            add_member(sum, member);
    }
}

void job_report_add(cJSON *total, const cJSON *report)
{
    cJSON *latency;
    for (size_t t = 0; t < SONO_COUNT(tables); t++)
        add_rows(sono_json_get(total, tables[t]), sono_json_get(report, tables[t]));
    cJSON_ArrayForEach(latency, sono_json_get(total, "latency_s"))
    {
        double other_s = json_number(sono_json_get(report, "latency_s"), latency->string);
        cJSON_SetNumberHelper(latency, fmax(latency->valuedouble, other_s));
    }
}
