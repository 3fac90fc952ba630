#include "stages/reference.h"

enum { RUN = 64 };

typedef struct {
    const sono_query *query;
    sono_value_ref *value;
    const void *context;
} job;

static void answer_run(void *context, size_t run, size_t worker)
{
    const job *j = context;
    const sono_query *q = j->query;
    (void)worker;
    for (size_t i = run * RUN; i < SONO_MIN((run + 1) * RUN, q->n_values); i++)
        j->value(q->values[i], j->context, &q->in, sono_query_index(q, i));
}

void sono_answer_each(sono_stage *stage, const sono_query *query, sono_value_ref *value,
                      const void *context)
{
    job j = {query, value, context};
    sono_threads_for(sono_stage_threads(stage), sono_ceil_div(query->n_values, RUN), answer_run,
                     &j);
}
