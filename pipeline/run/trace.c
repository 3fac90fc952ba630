/* A run's timeline in Chrome's trace format, which Perfetto opens: a thread for each stage, or for
 * each of a GPU stage's streams. */
#include <inttypes.h>

#include "pipeline/run/run.h"

static sono_status name_row(FILE *to, size_t row, const char *name, sono_error *err)
{
    cJSON *json = cJSON_CreateString(name);
    char *quoted = cJSON_PrintUnformatted(json);
    cJSON_Delete(json);
    if (!quoted)
        return sono_fail_memory(err);
    fprintf(
        to,
        ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":1,\"tid\":%zu,\"args\":{\"name\":%s}}",
        row, quoted);
    cJSON_free(quoted);
    return SONO_OK;
}

static sono_status write_stage(FILE *to, const sono_node *s, size_t *next_row, sono_error *err)
{
    const sono_graph *graph = s->graph;
    size_t first_row = *next_row, n_rows = s->plan.on_gpu ? sono_node_n_streams(s) : 1;
    *next_row += n_rows;
    for (size_t i = 0; i < n_rows; i++) {
        char name[sizeof s->name + 32];
        snprintf(name, sizeof name, s->plan.on_gpu ? "%s, stream %zu" : "%s", s->name, i);
        SONO_TRY(name_row(to, first_row + i, name, err));
    }
    size_t n_spans = SONO_MIN(graph->trace.n_spans, (size_t)SONO_MAX_SPANS);
    for (const sono_span *span = graph->trace.spans; span < graph->trace.spans + n_spans; span++)
        if (span->stage == s)
            fprintf(to,
                    ",\n{\"ph\":\"X\",\"name\":\"frame %" PRIu64 "\",\"pid\":1,\"tid\":%zu,"
                    "\"ts\":%.3f,\"dur\":%.3f}",
                    span->sequence, first_row + span->stream,
                    1e6 * (span->begin_s - graph->start_s), 1e6 * (span->end_s - span->begin_s));
    return SONO_OK;
}

sono_status sono_graph_write_trace(const sono_graph *graph, FILE *to, sono_error *err)
{
    sono_node *order[SONO_MAX_NODES];
    size_t n = sono_graph_running_order(order, graph), next_row = 2;
    fprintf(to, "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n"
                "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":1,\"tid\":1,\"args\":{\"name\":"
                "\"sonopipe\"}}");
    for (size_t i = 0; i < n; i++)
        SONO_TRY(write_stage(to, order[i], &next_row, err));
    fprintf(to, "\n]}\n");
    return SONO_OK;
}
